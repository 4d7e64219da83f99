"""The `simulate` command."""

import contextlib
import importlib.util
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from rich.console import Console

from extender.cli.options import option
from extender.cli.simulation_tables import print_report
from extender.cli.terminal import print_json
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json
from extender.model.policy import Policy
from extender.placement.plugin_host import load_policy
from extender.simulate.generated import generate
from extender.simulate.openb import read_trace
from extender.simulate.placements import write_placements
from extender.simulate.snapshot import read_snapshot
from extender.simulate.study import PLACERS, Study
from extender.simulate.summary import describe, summarize_churns, summarize_fills
from extender.simulate.workload import Workload

_GENERATED_NODES = 100  # small enough for a quick first run
_SEEDS = 3  # so that one lucky order does not decide the ranking
_LOAD = 90  # busy enough that pods wait, yet the queue still drains
_PLOT_FORMATS = (".png", ".svg", ".pdf")


def simulate(
    nodes: Annotated[Path | None, option("--nodes", "The node list, as openb CSV.")] = None,
    pods: Annotated[Path | None, option("--pods", "The pod list, as openb CSV.")] = None,
    snapshot: Annotated[Path | None, option("--snapshot", "Replay a saved cluster's nodes and pods.")] = None,
    generated: Annotated[
        int | None,
        option("--generate", "Make up this many nodes, and pods for them.", min=1, max=20_000),
    ] = None,
    policies: Annotated[str, option("--policies", "Which to run, split by commas.")] = ", ".join(PLACERS),
    seeds: Annotated[
        int | None, option("--seeds", "How many arrival orders.", min=1, max=1000, show_default=str(_SEEDS))
    ] = None,
    first_seed: Annotated[int, option("--first-seed", "Seeds count up from this.", min=0)] = 0,
    as_given: Annotated[bool, option("--as-given", "One run in the file's order, not resampled.")] = False,
    whole_cards: Annotated[bool, option("--whole-cards", "Round shares up to whole cards.")] = False,
    churn: Annotated[bool, option("--churn", "Let pods wait and leave; report waiting times.")] = False,
    load: Annotated[
        int | None,
        option(
            "--load", "Percent of the GPUs that --churn asks for.", min=1, max=200, show_default=str(_LOAD)
        ),
    ] = None,
    config: Annotated[Path | None, option("--config", "kube-extender's policy file.")] = None,
    placements: Annotated[
        Path | None, option("--placements", "Write where the first policy put each pod on the first seed.")
    ] = None,
    plot: Annotated[Path | None, option("--plot", "Draw a PNG, SVG or PDF. Needs the plot extra.")] = None,
    processes: Annotated[
        int | None, option("--processes", "How many runs at once.", min=1, show_default="one per core")
    ] = None,
    as_json: Annotated[bool, option("--json", "Print JSON.")] = False,
) -> None:
    """Replay a workload through kube-extender and other policies. With no input, a generated one."""
    if as_given and seeds not in (None, 1):
        raise InvalidInput("give only one of --seeds and --as-given")
    if churn and (as_given or placements or plot):
        raise InvalidInput("--as-given, --placements and --plot do not apply to --churn")
    if load and not churn:
        raise InvalidInput("--load has no effect without --churn")
    _check_outputs(placements, plot, inputs=[nodes, pods, snapshot, config])
    names, policy = _policy_names(policies), load_policy(config) if config else Policy()
    workload = _read_workload(nodes, pods, snapshot, generated, policy)
    study = Study(
        workload.in_whole_cards() if whole_cards else workload,
        names,
        range(first_seed, first_seed + (1 if as_given else seeds or _SEEDS)),
        policy,
        as_given,
        processes or _cores(),
    )
    report = {"workload": describe(study.workload), "seeds": list(study.seeds), "as_given": as_given}
    report |= _run_churn(study, load or _LOAD) if churn else _run_fill(study, placements, plot)
    if as_json:
        print_json(report)
    else:
        print_report(study.caption, report)


def _policy_names(text: str) -> list[str]:
    names = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    if not names or not set(names) <= set(PLACERS):
        raise InvalidInput(f"--policies {excerpt(text)} must be some of {', '.join(PLACERS)}")
    return names


def _check_outputs(placements: Path | None, plot: Path | None, inputs: list[Path | None]) -> None:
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


def _read_workload(
    nodes: Path | None, pods: Path | None, snapshot: Path | None, generated: int | None, policy: Policy
) -> Workload:
    if sum(map(bool, (nodes or pods, snapshot, generated))) > 1:
        raise InvalidInput("give only one of --nodes with --pods, --snapshot and --generate")
    if nodes and pods:
        return read_trace(nodes, pods)
    if nodes or pods:
        raise InvalidInput("--nodes and --pods go together")
    return read_snapshot(snapshot, policy) if snapshot else generate(generated or _GENERATED_NODES)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_fill(study: Study, placements: Path | None, plot: Path | None) -> Json:
    with _progress_bar() as report:
        fills = study.fills(report)
    try:
        if placements:
            spots = fills[study.policies[0]][0].spots
            write_placements(placements, study.workload.machines, study.arrivals(study.seeds[0]), spots)
        if plot:
            from extender.simulate.plot import draw

            draw(plot, fills, study.caption)
    except OSError as error:
        raise InvalidInput(f"{error.filename or 'cannot write'}: {error.strerror}") from None
    return {"policies": {name: summarize_fills(runs) for name, runs in fills.items()}}


def _run_churn(study: Study, load: int) -> Json:
    with _progress_bar() as report:
        churns = study.churns(load, report)
    return {"load": load, "policies": {name: summarize_churns(runs) for name, runs in churns.items()}}


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    from rich.progress import Progress  # no other command should pay for loading it

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Placing pods", total=1)
        yield lambda done: progress.update(task, completed=done)
