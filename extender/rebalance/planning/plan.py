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
    pod_info: PodInfo
    placed: Pod  # as it will be on the node that is cleared for it


class Batch(NamedTuple):
    """Moves that are of use only together."""

    moves: list[Move]
    beneficiary: Beneficiary | None = None


class Plan(NamedTuple):
    batches: list[Batch]
    notes: list[str]  # why pods stay, or why nothing is to be done

    @property
    def moves(self) -> list[Move]:
        return [move for batch in self.batches for move in batch.moves]
