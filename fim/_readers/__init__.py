"""Turns the inputs that a user names into documents.

1. `finding.Finder` lists the input files as `sources.Source`s. It asks `folders` whether a folder is data or a
   source tree, `file_types` what a file is, `trees` which files a tree has, and `hub` about datasets.
2. `finding.plan` divides the sources into units of work.
3. `reader.Reader` reads a unit. An input format in `formats` gives records, `fields` makes each a document,
   and the filters of `fim._filters` may drop it.
"""
