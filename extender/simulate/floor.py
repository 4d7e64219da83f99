"""The simulator's own record of what is free, which does not rely on the policy under test."""

import numpy as np

from extender.cluster.arrays import Ints, Mask
from extender.simulate.workload import CARD, Machine, PodType, Spot


class Floor:
    def __init__(self, machines: list[Machine]) -> None:
        self.cpu: Ints = np.array([machine.cpu_milli for machine in machines])
        self.memory: Ints = np.array([machine.memory_mib for machine in machines])
        self.whole: Ints = np.array([machine.cards for machine in machines])  # untouched cards
        self.cards: Ints = CARD * (np.arange(self.whole.max()) < self.whole[:, None])
        self.gpu: Ints = CARD * self.whole
        self.roomiest: Ints = self.cards.max(axis=1)
        self.allocated = 0
        self._models = np.array([machine.model for machine in machines])
        self._accepted: dict[tuple[str, ...], Mask] = {(): np.ones(len(machines), dtype=np.bool_)}

    def accepted_by(self, pod_type: PodType) -> Mask:
        if pod_type.models not in self._accepted:
            self._accepted[pod_type.models] = np.isin(self._models, pod_type.models)
        return self._accepted[pod_type.models]

    def fitting(self, pod_type: PodType) -> Ints:
        has_cards = self.roomiest >= pod_type.per_card if pod_type.is_share else self.whole >= pod_type.cards
        has_room = (self.cpu >= pod_type.cpu_milli) & (self.memory >= pod_type.memory_mib)
        return np.flatnonzero(has_cards & has_room & self.accepted_by(pod_type))

    def fits_on(self, pod_type: PodType, machine: int) -> bool:
        return bool(
            self.roomiest[machine] >= pod_type.per_card
            and (pod_type.is_share or self.whole[machine] >= pod_type.cards)
            and self.cpu[machine] >= pod_type.cpu_milli
            and self.memory[machine] >= pod_type.memory_mib
            and self.accepted_by(pod_type)[machine]
        )

    def tightest(self, pod_type: PodType, machine: int) -> Spot:
        """The fullest cards that have room."""
        free = self.cards[machine].tolist()
        usable = sorted((room, card) for card, room in enumerate(free) if room >= pod_type.per_card)
        return Spot(machine, tuple(card for _, card in usable[: pod_type.cards]))

    def take(self, pod_type: PodType, spot: Spot) -> None:
        roomy = {card for card in spot.cards if self.cards[spot.machine, card] >= pod_type.per_card}
        if len(roomy) != pod_type.cards or not self.fits_on(pod_type, spot.machine):
            raise RuntimeError(f"a policy put {pod_type} where it does not fit: {spot}")
        self._charge(pod_type, spot, 1)

    def give_back(self, pod_type: PodType, spot: Spot) -> None:
        self._charge(pod_type, spot, -1)

    def _charge(self, pod_type: PodType, spot: Spot, sign: int) -> None:
        machine = spot.machine
        self.cpu[machine] -= sign * pod_type.cpu_milli
        self.memory[machine] -= sign * pod_type.memory_mib
        self.gpu[machine] -= sign * pod_type.gpu_milli
        self.allocated += sign * pod_type.gpu_milli
        for card in spot.cards:
            self.cards[machine, card] -= sign * pod_type.per_card
        free = self.cards[machine].tolist()
        self.whole[machine], self.roomiest[machine] = free.count(CARD), max(free)
