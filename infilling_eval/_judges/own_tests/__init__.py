"""Judging tasks by their repository's own tests.

`judge` is what the executor starts. It has a `Suite` for each repository: a `PytestSuite`, which runs only the tests
that reach a middle, or a `CommandSuite`, which runs any other command whole. Both run on the copies that a
`Repository` makes in the sandbox, where `environment` decides what else they can read.
"""
