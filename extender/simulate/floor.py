"""The simulator's own books of what is free, kept apart from those of the policy under test."""

import numpy as np

from extender.cluster.arrays import Ints, Mask
from extender.simulate.workload import CARD, Machine, Shape, Spot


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

    def accepted_by(self, shape: Shape) -> Mask:
        if shape.models not in self._accepted:
            self._accepted[shape.models] = np.isin(self._models, shape.models)
        return self._accepted[shape.models]

    def fitting(self, shape: Shape) -> Ints:
        has_cards = self.roomiest >= shape.per_card if shape.is_share else self.whole >= shape.cards
        has_room = (self.cpu >= shape.cpu_milli) & (self.memory >= shape.memory_mib)
        return np.flatnonzero(has_cards & has_room & self.accepted_by(shape))

    def fits_on(self, shape: Shape, machine: int) -> bool:
        return bool(
            self.roomiest[machine] >= shape.per_card
            and (shape.is_share or self.whole[machine] >= shape.cards)
            and self.cpu[machine] >= shape.cpu_milli
            and self.memory[machine] >= shape.memory_mib
            and self.accepted_by(shape)[machine]
        )

    def tightest(self, shape: Shape, machine: int) -> Spot:
        """The fullest cards that have room."""
        free = self.cards[machine].tolist()
        usable = sorted((room, card) for card, room in enumerate(free) if room >= shape.per_card)
        return Spot(machine, tuple(card for _, card in usable[: shape.cards]))

    def take(self, shape: Shape, spot: Spot) -> None:
        roomy = {card for card in spot.cards if self.cards[spot.machine, card] >= shape.per_card}
        if len(roomy) != shape.cards or not self.fits_on(shape, spot.machine):
            raise RuntimeError(f"a policy put {shape} where it does not fit: {spot}")
        self._charge(shape, spot, 1)

    def give_back(self, shape: Shape, spot: Spot) -> None:
        self._charge(shape, spot, -1)

    def _charge(self, shape: Shape, spot: Spot, sign: int) -> None:
        machine = spot.machine
        self.cpu[machine] -= sign * shape.cpu_milli
        self.memory[machine] -= sign * shape.memory_mib
        self.gpu[machine] -= sign * shape.gpu_milli
        self.allocated += sign * shape.gpu_milli
        for card in spot.cards:
            self.cards[machine, card] -= sign * shape.per_card
        free = self.cards[machine].tolist()
        self.whole[machine], self.roomiest[machine] = free.count(CARD), max(free)
