"""`kubectl extender`: the commands that an operator runs by hand."""

import os
from pathlib import Path

import typer

from extender.cli.app import TOOLS, run

app = typer.Typer(
    help="kube-extender's operator tools.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in TOOLS:
    app.command()(command)


def main() -> None:
    usual = Path.home() / ".kube" / "config"
    if not os.environ.get("KUBECONFIG") and usual.exists():
        os.environ["KUBECONFIG"] = str(usual)
    run(app, "kubectl extender")
