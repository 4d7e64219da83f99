"""Room on a node that has been freed for one pod, stored as an annotation on that node."""

from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, Field

from extender.model.gpu.shares import CardUse, Shares
from extender.model.node_annotations.record_list import Record, RecordList, expiry
from extender.model.parsing.quantity import MAX_AMOUNT
from extender.model.pod.record import Pod, real_demand

_Amount = Annotated[int, Field(ge=0, le=MAX_AMOUNT)]


class _Card(BaseModel, frozen=True):
    id: str
    memory: _Amount
    cores: _Amount
    containers: _Amount


class Reservation(Record):
    uid: str
    priority: int
    requests: dict[str, _Amount]
    cards: tuple[_Card, ...] = ()

    def as_pod(self, waiting: Pod, node: str) -> Pod:
        """The amounts and cards are the stored ones. Labels, ports and affinity come from the pod itself."""
        uses = tuple(CardUse(card.id, card.memory, card.cores, card.containers) for card in self.cards)
        shares = Shares("", uses) if uses else None
        return replace(waiting, node=node, demand=self.requests, priority=self.priority, shares=shares)


RESERVATIONS = RecordList("kube-extender.io/reservations", Reservation)


def reserve(pod: Pod, until: float) -> Reservation:
    uses = pod.shares.uses if pod.shares else ()
    return Reservation(
        uid=pod.uid,
        priority=pod.priority,
        expires=expiry(until),
        requests=real_demand(pod),
        cards=tuple(_Card(id=u.card, memory=u.memory, cores=u.cores, containers=u.containers) for u in uses),
    )
