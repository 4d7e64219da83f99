"""The `kube-extender` command."""

import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from extender import __version__
from extender.cli.commands import install, rebalance, serve, simulate, tools
from extender.model.errors import InvalidInput
from extender.model.parsing.typed_text import printable

TOOLS = (
    tools.explain,
    tools.top,
    tools.ui,
    tools.doctor,
    tools.snapshot,
    tools.schedule,
    rebalance.rebalance,
)
_GLOBAL_FLAGS = ("--kubeconfig", "--context", "--namespace", "-n")


def version() -> None:
    """Print the version."""
    typer.echo(__version__)


def _print_version(asked: bool) -> None:
    if asked:
        version()
        raise typer.Exit


def _root(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def program(*commands: Callable[..., None], summary: str, completes: bool = False) -> typer.Typer:
    # Plain help: rich's tables cut long flags short, and show a switch as if it took a value.
    group = typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=completes,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in (*commands, version):
        group.command(short_help=command.__doc__)(command)
    group.callback()(_root)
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


def main() -> None:
    # For a Service named kube-extender, the kubelet sets KUBE_EXTENDER_PORT=tcp://... in every pod.
    if os.environ.get("KUBE_EXTENDER_PORT", "").startswith("tcp://"):
        del os.environ["KUBE_EXTENDER_PORT"]
    run(app, "kube-extender")


def run(commands: typer.Typer, name: str) -> None:
    try:
        commands(_command_first(commands, sys.argv[1:]), prog_name=name)
    except InvalidInput as error:
        typer.echo("\n".join(map(printable, f"{name}: {error}".split("\n"))), err=True)
        sys.exit(2)


def _command_first(commands: typer.Typer, words: list[str]) -> list[str]:
    """kubectl takes flags before the command too, as in `--context prod top`."""
    names = {
        each.callback.__name__.replace("_", "-") for each in commands.registered_commands if each.callback
    }
    for position, word in enumerate(words):
        is_a_value = position and words[position - 1] in _GLOBAL_FLAGS
        if word in names and not is_a_value:
            return [word, *words[:position], *words[position + 1 :]]
        if not (is_a_value or word.partition("=")[0] in (*_GLOBAL_FLAGS, "-A")):
            break
    return words
