"""Room on a node that is kept for a waiting job while the pods that use it come to their end."""

from pydantic import AwareDatetime

from extender.model.jobs import JobKey
from extender.model.node_annotations.record_list import Record, RecordList
from extender.model.node_annotations.reservations import Amount


class HeldRoom(Record):
    namespace: str
    job: str  # a gang's name, or the UID of a single pod
    uids: tuple[str, ...]  # of the pods that would go on this node
    requests: dict[str, Amount]  # theirs together
    priority: int
    queued: AwareDatetime  # older pods of that priority are ahead of it in line
    began: AwareDatetime  # the job's hold, on whichever nodes
    picked: AwareDatetime  # this node
    start: AwareDatetime | None = None  # when the job should start, if deadlines tell
    guaranteed: bool = False  # it is within its team's guarantee, which outranks a priority

    @property
    def owner(self) -> JobKey:
        return self.namespace, self.job


# A list of their own, which release 0.1.0 does not read.
HELD_ROOM = RecordList("kube-extender.io/held-room", HeldRoom)
