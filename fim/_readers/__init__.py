"""Turns the inputs that a user names into documents.

1. `finding.InputFinder` lists the input files as `sources.Source`s. It asks `folders` whether a folder is data or a
   source tree, `file_types` what a file is, `trees` which files a tree has, and `hub` about datasets.
2. `finding.plan_units` divides the sources into units of work.
3. `reader.DocumentReader` reads a unit. An input format in `formats` gives records, `fields` makes each a document,
   and the filters of `fim._filters` may drop it.
"""
