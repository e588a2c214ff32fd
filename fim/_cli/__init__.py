"""The `fim` command, one file a subcommand."""

from fim._base.parallel import tune_process

tune_process()  # here, since the modules that declare the flags load NumPy
