"""One record per job: who its members are, and what state each is in."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from extender.cluster.indexes.pod_index import PodIndex
from extender.model.jobs import JobKey
from extender.model.pod.record import CONTROLLER, Pod

_CONTROLLER_UID = "batch.kubernetes.io/controller-uid"
_MAX_REMEMBERED = 10_000  # succeeded members of one job. No gang is as large


class JobRecord(NamedTuple):
    unbound: Collection[Pod]  # as the watch shows them: gated, waiting, or with a bind under way
    placed: Collection[Pod]  # assumed, bound or terminating, as any open what-if has it
    succeeded: Collection[str]  # the run of each. Kept only for gangs; a failed member is replaced or lost

    @property
    def waiting(self) -> list[Pod]:
        return [pod for pod in self.unbound if pod.is_waiting]

    @property
    def running(self) -> int:
        return sum(not pod.terminating for pod in self.placed)

    def done_beside(self, member: Pod, size: int) -> int:
        """The succeeded members that count towards this one's gang. A new run may reuse the name."""
        if len(self.succeeded) < size:
            return len(self.succeeded)
        return sum(run == _run_of(member) for run in self.succeeded if run)


class Jobs:
    def __init__(self, placed: PodIndex) -> None:
        self._placed = placed
        self._unbound: dict[JobKey, dict[str, Pod]] = {}
        self._succeeded: dict[JobKey, dict[str, str]] = {}
        self.succeeded: dict[str, JobKey] = {}  # by UID, those that still exist
        self._deleted: dict[JobKey, set[str]] = {}  # the UIDs of those that do not

    def __getitem__(self, job: JobKey | None) -> JobRecord:
        """A pod in no job has no fellow members."""
        if job is None:
            return JobRecord((), (), ())
        unbound, succeeded = self._unbound.get(job, {}), self._succeeded.get(job, {})
        return JobRecord(unbound.values(), self._placed.in_job(*job), succeeded.values())

    def add_unbound(self, pod: Pod) -> None:
        if job := pod.job:
            self._unbound.setdefault(job, {})[pod.uid] = pod

    def remove_unbound(self, pod: Pod) -> None:
        if job := pod.job:
            del self._unbound[job][pod.uid]
            if not self._unbound[job]:
                del self._unbound[job]

    def add_succeeded(self, pod: Pod) -> None:
        if pod.in_gang and (job := pod.job):
            self.succeeded[pod.uid] = job
            self._succeeded.setdefault(job, {})[pod.uid] = _run_of(pod)
            self._deleted.get(job, set()).discard(pod.uid)

    def remove_succeeded(self, uid: str) -> None:
        """It goes on counting while other members run, since nothing will be made in its place."""
        if job := self.succeeded.pop(uid, None):
            if len(self._succeeded[job]) <= _MAX_REMEMBERED and self[job].running:
                self._deleted.setdefault(job, set()).add(uid)
            else:
                self._forget(job, [uid])

    def member_left(self, pod: Pod) -> None:
        if (job := pod.job) and job in self._deleted and not self[job].running:
            self._forget(job, self._deleted.pop(job))

    def _forget(self, job: JobKey, uids: Iterable[str]) -> None:
        for uid in uids:
            del self._succeeded[job][uid]
            if not self._succeeded[job]:
                del self._succeeded[job]


def _run_of(pod: Pod) -> str:
    return pod.labels.get(_CONTROLLER_UID) or pod.labels.get(CONTROLLER, "")
