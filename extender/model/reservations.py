"""Room on a node that has been freed for one pod, stored as an annotation on that node."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from extender.model.pods import Pod, real_demand
from extender.model.selectors import Labels
from extender.model.shares import CardUse, Shares

RESERVATIONS = "kube-extender.io/reservations"

_Amount = Annotated[int, Field(ge=0, le=2**52)]


class _Card(BaseModel, frozen=True):
    id: str
    memory: _Amount
    cores: _Amount
    containers: _Amount


class Reservation(BaseModel):
    model_config = ConfigDict(frozen=True)  # unknown keys are ignored, for the sake of rolling upgrades

    version: Literal[1] = 1
    uid: str
    priority: int
    expires: AwareDatetime
    requests: dict[str, _Amount]
    cards: tuple[_Card, ...] = ()

    def as_pod(self, node: str) -> Pod:
        uses = tuple(CardUse(card.id, card.memory, card.cores, card.containers) for card in self.cards)
        shares = Shares("", uses) if uses else None
        return Pod(self.uid, "", "", "", node, {}, self.requests, self.priority, shares=shares)


_LIST = TypeAdapter(tuple[Reservation, ...])


def reserve(pod: Pod, until: float) -> Reservation:
    uses = pod.shares.uses if pod.shares else ()
    return Reservation(
        uid=pod.uid,
        priority=pod.priority,
        expires=datetime.fromtimestamp(int(until), UTC),
        requests=real_demand(pod),
        cards=tuple(_Card(id=u.card, memory=u.memory, cores=u.cores, containers=u.containers) for u in uses),
    )


def read_reservations(annotations: Labels) -> tuple[Reservation, ...]:
    try:
        return _LIST.validate_json(annotations[RESERVATIONS]) if RESERVATIONS in annotations else ()
    except ValidationError:
        return ()


def as_annotation(reservations: tuple[Reservation, ...]) -> dict[str, str | None]:
    return {RESERVATIONS: _LIST.dump_json(reservations).decode() if reservations else None}
