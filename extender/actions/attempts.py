"""What we remember of a pod between the calls of its scheduling cycles."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from extender.cluster.chosen_victims import VICTIM_LAG_SECONDS
from extender.model.pod.info import PodInfo
from extender.model.pod.rationale import Rationale

MAX_ATTEMPTS = 10_000  # a pod that is deleted before its bind is never forgotten, so there is a bound
# A preempt reply can name every node, so few are kept.
_MAX_PREEMPTIONS = 128

VictimsByNode: TypeAlias = dict[str, tuple[str, ...]]


@dataclass(slots=True)
class Attempt:
    pod_info: PodInfo
    # kube-scheduler clears a pod's nomination when we answer with an Error.
    nominated_node: str = ""
    shadow_choice: str | None = None
    why: Rationale | None = None  # as far as the verbs have come with it


class Attempts:
    """Only a cache: a pod that was dropped from here is read from the API server again."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        # With cachetools, the first is 7x slower and the second 40% larger.
        self._preemptions: dict[str, tuple[float, VictimsByNode]] = {}
        self._by_uid: OrderedDict[str, Attempt] = OrderedDict()

    def __len__(self) -> int:
        return len(self._by_uid)

    def get(self, uid: str) -> Attempt | None:
        return self._by_uid.get(uid)

    def record(self, pod_info: PodInfo) -> Attempt:
        uid = pod_info.pod.uid
        attempt = self._by_uid.pop(uid, None) or Attempt(pod_info)
        attempt.pod_info = pod_info
        attempt.nominated_node = pod_info.nominated_node or attempt.nominated_node
        self._by_uid[uid] = attempt
        if len(self._by_uid) > MAX_ATTEMPTS:
            self._by_uid.popitem(last=False)
        return attempt

    def forget(self, uid: str) -> None:
        self._by_uid.pop(uid, None)
        self._preemptions.pop(uid, None)

    def remember_victims(self, uid: str, victims: VictimsByNode) -> None:
        self._preemptions.pop(uid, None)
        self._preemptions[uid] = self._clock(), victims
        if len(self._preemptions) > _MAX_PREEMPTIONS:
            del self._preemptions[next(iter(self._preemptions))]

    def recent_victims(self, uid: str) -> VictimsByNode:
        """Those of our last preempt reply for this pod."""
        when, victims = self._preemptions.get(uid, (0.0, {}))
        return victims if self._clock() - when < VICTIM_LAG_SECONDS else {}
