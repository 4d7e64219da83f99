"""What every policy in a run has in common."""

from abc import ABC, abstractmethod

import numpy as np

from extender.cluster.arrays import Floats, Ints
from extender.model.policy import Policy
from extender.simulate.floor import Floor
from extender.simulate.workload import Shape, Spot, Workload


class Placer(ABC):
    def __init__(self, workload: Workload, policy: Policy, seed: int) -> None:
        self.floor = Floor(workload.machines)
        self._dice = np.random.default_rng(seed)

    def place(self, uid: str, shape: Shape) -> Spot | None:
        if spot := self._choose(uid, shape):
            self.floor.take(shape, spot)
        return spot

    def remove(self, uid: str, shape: Shape, spot: Spot) -> None:
        self.floor.give_back(shape, spot)

    @abstractmethod
    def _choose(self, uid: str, shape: Shape) -> Spot | None:
        """The pod goes where this says."""

    def _any_best(self, candidates: Ints, points: Ints | Floats) -> int:
        best = candidates[points == points.max()]
        return int(best[self._dice.integers(len(best))])
