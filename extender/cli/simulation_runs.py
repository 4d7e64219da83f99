"""What the kinds of simulation share on the command line."""

import contextlib
import importlib.util
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from rich.console import Console

from extender.model.errors import InvalidInput, excerpt

_PLOT_FORMATS = (".png", ".svg", ".pdf")


def policy_names(text: str | None, known: Collection[str]) -> list[str]:
    names = list(known if text is None else dict.fromkeys(text.lower().replace(",", " ").split()))
    if not names or not set(names) <= set(known):
        raise InvalidInput(f"--policies {excerpt(text or '')} must be some of {', '.join(known)}")
    return names


def check_outputs(placements: Path | None, plot: Path | None, inputs: list[Path | None]) -> None:
    """Before the runs, which can take minutes."""
    if plot and plot.suffix.lower() not in _PLOT_FORMATS:
        raise InvalidInput(f"--plot must end in one of {', '.join(_PLOT_FORMATS)}")
    if plot and not importlib.util.find_spec("matplotlib"):
        raise InvalidInput("--plot needs matplotlib: in the clone, pip install '.[plot]'")
    for path in filter(None, (placements, plot)):
        if path.is_dir() or not path.parent.is_dir():
            raise InvalidInput(f"{path}: expected a file in a folder that exists")
        if path.resolve() in [each.resolve() for each in inputs if each]:
            raise InvalidInput(f"{path}: is also an input, and would be overwritten")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    from rich.progress import Progress  # no other command should pay for loading it

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=1)
        yield lambda done: progress.update(task, completed=done)


@contextlib.contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{error.filename or 'cannot write'}: {error.strerror}") from None
