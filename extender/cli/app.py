"""The `kube-extender` command."""

import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from extender import __version__
from extender.cli.commands import install, rebalance, serve, simulate, tools
from extender.model.errors import InvalidInput

TOOLS = (tools.explain, tools.top, tools.doctor, tools.snapshot, tools.schedule, rebalance.rebalance)


def version() -> None:
    """Print the version."""
    typer.echo(__version__)


def program(*commands: Callable[..., None], summary: str, completes: bool = False) -> typer.Typer:
    # Plain help: rich's tables cut long flags short, and show a switch as if it took a value.
    group = typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=completes,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in (*commands, version):
        group.command(short_help=command.__doc__)(command)
    return group


app = program(
    serve.serve,
    serve.demo,
    *TOOLS,
    simulate.simulate,
    install.certs,
    install.scheduler_config,
    summary="A GPU-aware, topology-aware Kubernetes scheduler extender.",
    completes=True,
)


def _print_version(asked: bool) -> None:
    if asked:
        version()
        raise typer.Exit


@app.callback()
def _root(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # For a Service named kube-extender, the kubelet sets KUBE_EXTENDER_PORT=tcp://... in every pod.
    if os.environ.get("KUBE_EXTENDER_PORT", "").startswith("tcp://"):
        del os.environ["KUBE_EXTENDER_PORT"]
    run(app, "kube-extender")


def run(commands: typer.Typer, name: str) -> None:
    try:
        commands(prog_name=name)
    except InvalidInput as error:
        from extender.cli.terminal import printable

        typer.echo("\n".join(map(printable, f"{name}: {error}".split("\n"))), err=True)
        sys.exit(2)
