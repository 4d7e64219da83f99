"""The `kube-extender` command."""

import sys

import typer

from extender.cli import install
from extender.model.errors import InvalidInput

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(install.certs)
app.command()(install.scheduler_config)


def main() -> None:
    try:
        app(prog_name="kube-extender")
    except InvalidInput as error:
        typer.echo(f"kube-extender: {error}", err=True)
        sys.exit(2)
