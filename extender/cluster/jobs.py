"""One record per job: who its members are, and what state each is in."""

from collections.abc import Collection
from typing import NamedTuple

from extender.cluster.indexes.pod_index import PodIndex
from extender.model.jobs import JobKey
from extender.model.pod.record import Pod


class JobRecord(NamedTuple):
    unbound: Collection[Pod]  # as the watch shows them: gated, waiting, or with a bind under way
    placed: Collection[Pod]  # assumed, bound or terminating, as any open what-if has it

    @property
    def waiting(self) -> list[Pod]:
        return [pod for pod in self.unbound if pod.is_waiting]

    @property
    def running(self) -> int:
        return sum(not pod.terminating for pod in self.placed)


class Jobs:
    def __init__(self, placed: PodIndex) -> None:
        self._placed = placed
        self._unbound: dict[JobKey, dict[str, Pod]] = {}

    def __getitem__(self, job: JobKey | None) -> JobRecord:
        """A pod in no job has no fellow members."""
        if job is None:
            return JobRecord((), ())
        return JobRecord(self._unbound.get(job, {}).values(), self._placed.in_job(*job))

    def add_unbound(self, pod: Pod) -> None:
        if job := pod.job:
            self._unbound.setdefault(job, {})[pod.uid] = pod

    def remove_unbound(self, pod: Pod) -> None:
        if job := pod.job:
            del self._unbound[job][pod.uid]
            if not self._unbound[job]:
                del self._unbound[job]
