"""What the rebalancer notes on the node that a pod leaves."""

from extender.model.node_annotations.record_list import Record, RecordList


class Departure(Record):
    namespace: str
    controller: str  # Kind/name: the replacement has no name or UID yet
    uid: str = ""  # of the pod that leaves
    to: str = ""
    beneficiary: str = ""  # the UID of the pod that the room is for
    acknowledged: bool = False  # by the serving leader
    unreplaced: bool = False  # for a move that did not help: its controller made no new pod


DEPARTURES = RecordList("kube-extender.io/departures", Departure)
UNHELPFUL_MOVES = RecordList("kube-extender.io/unhelpful-moves", Departure)
