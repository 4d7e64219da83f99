"""Shared cards as arrays of (slot, card). Rows are padded to the node with the most cards."""

from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Ints
from extender.model.gpu.shared_cards import SharedCard

# The first axis of `limits`, and of what a ledger has in use.
MEMORY, CORES, CONTAINERS = range(3)


class CardKind(NamedTuple):
    model: str
    mode: str
    memory: int


class CardTable:
    def __init__(self) -> None:
        self.limits: Ints = np.zeros((3, 1, 0), dtype=np.int64)
        self.kinds: list[CardKind | None] = [None]  # None stands for no card, or an unusable one
        self.kind_codes: Ints = np.zeros((1, 0), dtype=np.int64)
        self.usable: Ints = np.zeros(1, dtype=np.int64)  # how many, per slot
        self.shared = np.zeros(1, dtype=np.bool_)
        self.positions: dict[int, dict[str, int]] = {}  # by slot, then card id

    @property
    def width(self) -> int:
        return int(self.kind_codes.shape[1])

    def write(self, slot: int, cards: tuple[SharedCard, ...]) -> None:
        self.grow(len(self.shared), len(cards))
        self.limits[:, slot], self.kind_codes[slot] = 0, 0
        self.shared[slot], self.usable[slot] = bool(cards), sum(card.usable for card in cards)
        self.positions.pop(slot, None)
        for position, card in enumerate(cards):
            self.positions.setdefault(slot, {})[card.id] = position
            if card.usable:
                kind = CardKind(card.model, card.mode, card.memory)
                if kind not in self.kinds:
                    self.kinds.append(kind)
                self.kind_codes[slot, position] = self.kinds.index(kind)
                self.limits[:, slot, position] = card.memory, card.cores, card.containers

    def grow(self, slots: int, width: int = 0) -> None:
        more_slots, more_cards = (0, slots - len(self.shared)), (0, max(width - self.width, 0))
        if more_slots[1] or more_cards[1]:
            self.limits = np.pad(self.limits, ((0, 0), more_slots, more_cards))
            self.kind_codes = np.pad(self.kind_codes, (more_slots, more_cards))
            self.shared, self.usable = np.pad(self.shared, more_slots), np.pad(self.usable, more_slots)
