"""What the planner returns."""

from collections.abc import Callable
from typing import NamedTuple

from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement.rule import Rule
from extender.rebalance.state.residents import Resident


class Move(NamedTuple):
    resident: Resident
    replacement: PodInfo | None  # None if nothing needs a place
    to: str | None
    plugin: str
    reason: str
    applied: tuple[Rule, ...]  # by the scheduler that will place the replacement
    steered_to: Pod | None = None  # the replacement on its node, if its scheduler asks us
    # Whether the replacement would serve the move's purpose on a given node. None: anywhere does.
    helps_on: Callable[[str], bool] | None = None

    @property
    def pod(self) -> Pod:
        return self.resident.pod

    @property
    def steered(self) -> bool:
        return self.steered_to is not None


class Beneficiary(NamedTuple):
    """A Pending pod that a batch makes room for."""

    pod_info: PodInfo
    placed: Pod  # as it will be on its node


class Batch(NamedTuple):
    """Moves that are of use only together."""

    moves: list[Move]
    # One pod, or every member that a gang needs to start, even those whose nodes are free already.
    beneficiaries: tuple[Beneficiary, ...] = ()

    @property
    def beneficiary(self) -> Beneficiary | None:
        """The one that stands for all, where a record has room for one UID."""
        return self.beneficiaries[0] if self.beneficiaries else None

    @property
    def is_for_gang(self) -> bool:
        return bool(self.beneficiary and self.beneficiary.pod_info.gang)


class Plan(NamedTuple):
    batches: list[Batch]
    notes: list[str]  # why pods stay, or why nothing is to be done

    @property
    def moves(self) -> list[Move]:
        return [move for batch in self.batches for move in batch.moves]
