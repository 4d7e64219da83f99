"""What a scheduling cycle returns."""

from collections.abc import Sequence
from typing import NamedTuple

from extender.model.gpu.shares import Shares
from extender.model.pod.info import PodInfo
from extender.model.pod.rationale import Rationale, rationale
from extender.model.pod.record import Pod


class Placement(NamedTuple):
    pod_info: PodInfo
    node: str
    victims: Sequence[Pod] = ()  # the pod has to wait until these are gone
    shares: Shares | None = None
    why: Rationale | None = None  # of a node that was chosen among others

    @property
    def pod(self) -> Pod:
        return self.pod_info.pod.on(self.node, self.shares)

    @property
    def rationale(self) -> Rationale:
        why = self.why or rationale(self.node, "reserved")
        return why.but(gang=True) if self.pod_info.gang else why


class Decision(NamedTuple):
    placements: list[Placement]
    refused: list[tuple[PodInfo, str]]
    retry_at: float | None = None  # by the wall clock, if time alone may end the refusal
    reclaims: bool = False  # its victims have borrowed from a guarantee, and need not have a lower priority

    @property
    def needs_victims(self) -> bool:
        return any(placement.victims for placement in self.placements)
