"""The pods that a preemption has chosen, until the watch shows them going.

The next preemption must not count on them staying, or free the same room again.
"""

from collections.abc import Callable, Iterable, Mapping

from cachetools import TTLCache

from extender.model.jobs import JobKey
from extender.model.pod.record import Pod

# How long our watch may take to show that the victims of a preemption have begun to go.
VICTIM_LAG_SECONDS = 15.0
_MAX_PREEMPTIONS = 1024


class ChosenVictims:
    def __init__(self, pods: Mapping[str, Pod], clock: Callable[[], float]) -> None:
        self._pods = pods
        self._for = TTLCache[JobKey, list[str]](_MAX_PREEMPTIONS, VICTIM_LAG_SECONDS, clock)

    def choose(self, preemptor: Pod, victims: Iterable[Pod]) -> None:
        """In place of those that were chosen for it, or for its gang, before."""
        self._for[preemptor.gang_or_self] = [pod.uid for pod in victims]

    def cancel(self, preemptor: Pod) -> None:
        self._for.pop(preemptor.gang_or_self, None)

    def has_any(self, preemptor: Pod) -> bool:
        return preemptor.gang_or_self in self._for

    def for_others(self, preemptor: Pod) -> dict[str, Pod]:
        """By UID, those that still run."""
        own = preemptor.gang_or_self
        shown = (self._pods.get(uid) for owner, uids in self._for.items() if owner != own for uid in uids)
        return {pod.uid: pod for pod in shown if pod and not pod.terminating}
