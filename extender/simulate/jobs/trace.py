"""A list of jobs in the format of Microsoft's ITP traces."""

from pathlib import Path
from typing import NamedTuple

from extender.model.errors import InvalidInput, excerpt
from extender.simulate.table import Row, read_table

GPUS_PER_NODE = 8
_MAX_SECONDS = 2**32  # so that Unix times will do
_MAX_GPUS = 100_000


class TraceJob(NamedTuple):
    name: str
    submitted: int
    seconds: int
    gpus: int

    @property
    def pods(self) -> int:
        """A job that needs more than one node is a gang of whole nodes."""
        return -(-self.gpus // GPUS_PER_NODE)

    @property
    def gpus_per_pod(self) -> int:
        return min(self.gpus, GPUS_PER_NODE)


def read_jobs(path: Path) -> list[TraceJob]:
    """In order of submission."""
    names: set[str] = set()

    def read_job(row: Row) -> TraceJob:
        if (name := row.name("job_id")) in names:
            raise InvalidInput(f"the job {excerpt(name)} is listed twice")
        names.add(name)
        if not (gpus := row.number("num_gpu", _MAX_GPUS)):
            raise InvalidInput("num_gpu must be at least 1")
        seconds = max(row.number("duration", _MAX_SECONDS), 1)
        return TraceJob(name, row.number("submission_time", _MAX_SECONDS), seconds, gpus)

    jobs = read_table(path, ("job_id", "submission_time", "duration", "num_gpu"), (), read_job)
    return sorted(jobs, key=lambda job: job.submitted)
