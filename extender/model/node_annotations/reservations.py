"""Room on a node that has been freed for one pod, stored as an annotation on that node."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, Field

from extender.model.gpu.shares import CardUse, Shares
from extender.model.node_annotations.record_list import Record, RecordList, expiry
from extender.model.parsing.quantity import MAX_AMOUNT
from extender.model.pod.record import Pod, real_demand

Amount = Annotated[int, Field(ge=0, le=MAX_AMOUNT)]


class _Card(BaseModel, frozen=True):
    id: str
    memory: Amount
    cores: Amount
    containers: Amount


class Reservation(Record):
    uid: str
    priority: int
    requests: dict[str, Amount]
    cards: tuple[_Card, ...] = ()

    def as_pod(self, waiting: Pod, node: str) -> Pod:
        """The amounts and cards are the stored ones. Labels, ports and affinity come from the pod itself."""
        uses = tuple(CardUse(card.id, card.memory, card.cores, card.containers) for card in self.cards)
        shares = Shares("", uses) if uses else None
        # The stored amounts do not say which of the GPUs are claimed.
        demand = waiting.demand if waiting.resource_claims else self.requests
        return replace(waiting, node=node, demand=demand, priority=self.priority, shares=shares)


class Arrival(Reservation):
    """Room for the replacement of the pod `uid`. It has no UID of its own yet, so its workload names it."""

    namespace: str
    workload: str
    replicas: int  # how many pods the workload had on this node before the move

    def is_for(self, pod: Pod) -> bool:
        return pod.workload == (self.namespace, self.workload)

    def is_awaited_among(self, placed: Iterable[Pod]) -> bool:
        return _count((self.namespace, self.workload), placed) <= self.replicas

    def as_replacement(self, evicted: Pod | None, node: str) -> Pod:
        like = evicted or Pod("", self.namespace, "", "", "", {}, {})
        return self.as_pod(like, node).replacement(self.uid)


RESERVATIONS = RecordList("kube-extender.io/reservations", Reservation)
# A list of their own, since release 0.1.0 removes any reservation that names no waiting pod.
ARRIVALS = RecordList("kube-extender.io/arrivals", Arrival)


def reserve(pod: Pod, until: float) -> Reservation:
    uses = pod.shares.uses if pod.shares else ()
    return Reservation(
        uid=pod.uid,
        priority=pod.priority,
        expires=expiry(until),
        requests=real_demand(pod),
        cards=tuple(_Card(id=u.card, memory=u.memory, cores=u.cores, containers=u.containers) for u in uses),
    )


def await_replacement(replacement: Pod, neighbours: Iterable[Pod], until: float) -> Arrival:
    namespace, workload = replacement.workload
    replicas = _count(replacement.workload, neighbours)
    return Arrival(
        **dict(reserve(replacement, until)), namespace=namespace, workload=workload, replicas=replicas
    )


def _count(workload: tuple[str, str], pods: Iterable[Pod]) -> int:
    return sum(pod.workload == workload and not pod.terminating for pod in pods)
