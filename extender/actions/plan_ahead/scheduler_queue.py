"""The pods that a kube-scheduler has not tried yet, in the order in which it will take them."""

from collections import OrderedDict
from dataclasses import dataclass
from itertools import islice, takewhile

from extender.model.parsing.documents import Json
from extender.model.pod.record import Pod

WINDOW = 48  # how far down the queue we plan
# The order of pods that are created together can differ a little, as when each waits for its claims.
_MAX_OVERTAKEN = 4


@dataclass(slots=True, eq=False)
class QueuedPod:
    pod: Pod
    raw: Json
    arrival: int
    overtaken: int = 0
    fits_nowhere: bool = False


class SchedulerQueue:
    def __init__(self) -> None:
        self._pods: OrderedDict[str, QueuedPod] = OrderedDict()
        self._is_sorted = True

    def __len__(self) -> int:
        return len(self._pods)

    def get(self, uid: str) -> QueuedPod | None:
        return self._pods.get(uid)

    def add(self, queued: QueuedPod) -> None:
        if last := next(reversed(self._pods.values()), None):
            self._is_sorted &= _order(last) <= _order(queued)
        self._pods[queued.pod.uid] = queued

    def remove(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def head(self) -> list[QueuedPod]:
        if not self._is_sorted:
            self._pods = OrderedDict((each.pod.uid, each) for each in sorted(self._pods.values(), key=_order))
            self._is_sorted = True
        return list(islice(self._pods.values(), WINDOW))

    def take(self, taken: QueuedPod) -> list[QueuedPod]:
        """kube-scheduler has come to this pod. Gives those that it has passed over too often to wait for."""
        passed = list(takewhile(lambda each: each is not taken, self.head()))
        # It can be half way through a pod when a more urgent one arrives.
        passed = [each for each in passed if each.pod.priority == taken.pod.priority]
        self.remove(taken.pod.uid)
        if len(passed) > _MAX_OVERTAKEN and self._has_restarted(taken.pod):
            by_name = sorted(self._pods.values(), key=lambda each: each.pod.full_name)
            for position, each in enumerate(by_name):
                each.arrival = position - len(by_name)
            self._is_sorted = False
            return []
        for each in passed:
            each.overtaken += 1
        return [each for each in passed if each.overtaken > _MAX_OVERTAKEN]

    def _has_restarted(self, taken: Pod) -> bool:
        """It then has the waiting pods from a list, which is in the order of their names."""
        peers = (each.pod for each in self._pods.values() if each.pod.priority == taken.priority)
        return all(taken.full_name < pod.full_name for pod in peers)


def _order(queued: QueuedPod) -> tuple[int, int]:
    return -queued.pod.priority, queued.arrival
