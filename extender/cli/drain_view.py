"""What a drain comes to, on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from extender.cli.terminal import columns, plain
from extender.inspection.what_if.drain import Drained
from extender.placement.diagnostics import listed


def render_drain(drained: Drained) -> Iterator[RenderableType]:
    counts = f"{drained.moved:,} pod(s) move, {drained.waiting:,} wait and {len(drained.lost):,} are lost"
    yield plain(f"Draining {listed(drained.nodes)}: {counts}.", "bold")
    if drained.lost:
        yield plain(f"No controller would make these again: {listed(drained.lost)}", "red")
    if drained.unevictable:
        yield plain(
            f"Several budgets select these, so they cannot be evicted: {listed(drained.unevictable)}", "red"
        )
    if drained.local_data:
        yield plain(f"These need --delete-emptydir-data: {listed(drained.local_data)}", "yellow")
    for each in drained.budgets:
        effect = "waits for each replacement" if each.allowed else "cannot go on until it allows one"
        text = f"Budget {each.budget} allows {each.allowed} of these {each.evicted} eviction(s) now"
        yield plain(f"{text}, so the drain {effect}.", "yellow")
    if drained.broken_jobs:
        table = columns("BROKEN JOB", "PODS", "EVICTED", "REPLACED", "GPUS ELSEWHERE", right=[1, 2, 3, 4])
        for job in drained.broken_jobs:
            numbers = job.running, job.evicted, job.replaced, job.gpus_elsewhere
            table.add_row(plain(job.job), *(f"{number:,}" for number in numbers))
        yield from ("", table)
