"""The waiting gangs and large pods on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from extender.cli.terminal import columns, plain
from extender.placement.diagnostics import listed
from extender.placement.queueing.status import JobStatus

_ROWS = 10


def render_jobs(jobs: list[JobStatus], every_job: bool) -> Iterator[RenderableType]:
    if not jobs:
        return
    table = columns(
        "PLACE", "WAITING JOB", "GPUS", "PODS", "FIT", "SINCE", "HELD NODES", "STARTS BY", right=[0, 2, 4]
    )
    for job in jobs if every_job else jobs[:_ROWS]:
        counts = job.gpus, f"{job.existing} of {job.size or '?'}", job.fitting
        cells = job.place, job.job, *counts, job.waiting_since, listed(job.held_nodes), job.expected_start
        table.add_row(*(plain("-" if each in (None, "") else str(each)) for each in cells))
    yield from ("", table)
    if not every_job and len(jobs) > _ROWS:
        yield plain(f"{len(jobs) - _ROWS:,} more jobs wait; see --all", "dim")
