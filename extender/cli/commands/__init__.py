"""Each command's flags.

A command imports its work only once it runs, so that `--help` and shell completion load little but typer.
"""
