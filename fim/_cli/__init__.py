"""The `fim` command, one file a subcommand."""
