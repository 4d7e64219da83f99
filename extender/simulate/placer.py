"""What every policy in a run has in common."""

from abc import ABC, abstractmethod

import numpy as np

from extender.cluster.arrays import Floats, Ints
from extender.model.policy import Policy
from extender.simulate.floor import Floor
from extender.simulate.workload import PodType, Spot, Workload


class Placer(ABC):
    def __init__(self, workload: Workload, policy: Policy, seed: int) -> None:
        self.floor = Floor(workload.machines)
        self._dice = np.random.default_rng(seed)

    def place(self, uid: str, pod_type: PodType) -> Spot | None:
        if spot := self._choose(uid, pod_type):
            self.floor.take(pod_type, spot)
        return spot

    def remove(self, uid: str, pod_type: PodType, spot: Spot) -> None:
        self.floor.give_back(pod_type, spot)

    @abstractmethod
    def _choose(self, uid: str, pod_type: PodType) -> Spot | None:
        """The pod goes where this says."""

    def _any_best(self, candidates: Ints, points: Ints | Floats) -> int:
        best = candidates[points == points.max()]
        return int(best[self._dice.integers(len(best))])
