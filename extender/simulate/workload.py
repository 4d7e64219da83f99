"""What is replayed: empty machines and a list of pods."""

from dataclasses import dataclass
from typing import NamedTuple

from extender.model.errors import InvalidInput

CARD = 1000  # GPUs are counted in thousandths of a card
MAX_CARDS = 64  # well above any real node, and it bounds the width of the card table


class Machine(NamedTuple):
    name: str
    cpu_milli: int
    memory_mib: int
    cards: int
    model: str
    card_memory_mib: int = 0  # 0: the node does not say, so its cards count as neither small nor large


class PodType(NamedTuple):
    cpu_milli: int
    memory_mib: int
    cards: int = 0
    per_card: int = 0  # under a whole card only when `cards` is 1
    models: tuple[str, ...] = ()  # empty: any

    @property
    def gpu_milli(self) -> int:
        return self.cards * self.per_card

    @property
    def is_share(self) -> bool:
        return 0 < self.per_card < CARD


class Request(NamedTuple):
    name: str
    pod_type: PodType


class Spot(NamedTuple):
    machine: int  # its position in the workload
    cards: tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    machines: list[Machine]
    pods: list[Request]

    def __post_init__(self) -> None:
        if not self.gpu_milli:
            raise InvalidInput("no node has a GPU, so there is nothing to measure")
        if not any(pod.pod_type.cards for pod in self.pods):
            raise InvalidInput("no pod asks for a GPU, so there is nothing to measure")

    @property
    def gpu_milli(self) -> int:
        return CARD * sum(machine.cards for machine in self.machines)

    @property
    def has_shares(self) -> bool:
        return any(pod.pod_type.is_share for pod in self.pods)

    @property
    def largest_pod(self) -> int:
        """In cards."""
        return max(pod.pod_type.cards for pod in self.pods)

    def in_whole_cards(self) -> "Workload":
        pods = [
            Request(name, pod_type._replace(per_card=CARD) if pod_type.is_share else pod_type)
            for name, pod_type in self.pods
        ]
        return Workload(self.machines, pods)
