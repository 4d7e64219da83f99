"""Pod groups whose members are of no use unless enough of them run."""

from typing import NamedTuple

from extender.model.documents import Json

COSCHEDULING = "scheduling.x-k8s.io"
VOLCANO = "scheduling.volcano.sh"

_GROUP_OBJECTS = {
    "scheduling.x-k8s.io/pod-group": COSCHEDULING,
    "scheduling.k8s.io/group-name": VOLCANO,
    "scheduling.volcano.sh/group-name": VOLCANO,
}
_LEADER_WORKER_SIZE = "leaderworkerset.sigs.k8s.io/size"
_SIZES = {
    "pod-group.scheduling.sigs.k8s.io": "pod-group.scheduling.sigs.k8s.io/min-available",
    "kueue.x-k8s.io/pod-group-name": "kueue.x-k8s.io/pod-group-total-count",
    "leaderworkerset.sigs.k8s.io/name": _LEADER_WORKER_SIZE,
}
_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
GANG_KEYS = (*_GROUP_OBJECTS, *_SIZES, *_SIZES.values(), _WORKER_INDEX)


class Gang(NamedTuple):
    """The size is on the pod, or in the PodGroup `name` of `api_group`."""

    name: str
    size: int = 0
    api_group: str = ""
    # Some LeaderWorkerSets create their workers only once the leader runs.
    may_go_first: bool = False


def read_gang(metadata: Json) -> Gang | None:
    marks = metadata.get("annotations", {}) | metadata.get("labels", {})
    for key, api_group in _GROUP_OBJECTS.items():
        if marks.get(key):
            return Gang(marks[key], api_group=api_group)
    for key, size_key in _SIZES.items():
        size = marks.get(size_key, "").strip()
        if key in marks and size.isascii() and size.isdecimal() and len(size) < 10:
            leads = size_key == _LEADER_WORKER_SIZE and marks.get(_WORKER_INDEX) == "0"
            return Gang(marks[key], int(size), may_go_first=leads)
    return None
