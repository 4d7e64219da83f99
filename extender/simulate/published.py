"""Best-fit and FGD, as Weng et al. describe them in "Beware of Fragmentation" (USENIX ATC 2023).

Both see every node, give it whole points from 0 to 100 as a scheduler plugin does, and break ties by one
fixed order of the nodes. The rounding helps: near ties go to the same few nodes, which packs them.
"""

from collections import Counter

import numpy as np

from extender.cluster.arrays import Floats, Ints, zeros
from extender.model.policy import Policy
from extender.simulate.placer import Placer
from extender.simulate.workload import CARD, PodType, Spot, Workload

_TYPICAL = 0.95  # FGD weighs the commonest pod types that make up this much of the workload


class _Ordered(Placer):
    def __init__(self, workload: Workload, policy: Policy, seed: int) -> None:
        super().__init__(workload, policy, seed)
        self._rank = self._dice.permutation(len(workload.machines))

    def _first_best(self, candidates: Ints, merits: Floats) -> int:
        """Merits run from 0 to 1."""
        points = np.floor(100 * merits)
        best = candidates[points == points.max()]
        return int(best[self._rank[best].argmin()])


class BestFit(_Ordered):
    """The node with the least CPU and GPU left, each as a share of the largest node's."""

    def __init__(self, workload: Workload, policy: Policy, seed: int) -> None:
        super().__init__(workload, policy, seed)
        self._most_cpu, self._most_gpu = max(self.floor.cpu.max(), 1), self.floor.gpu.max()

    def _choose(self, uid: str, pod_type: PodType) -> Spot | None:
        if not len(fitting := self.floor.fitting(pod_type)):
            return None
        cpu_left = (self.floor.cpu[fitting] - pod_type.cpu_milli) / self._most_cpu
        gpu_left = (self.floor.gpu[fitting] - pod_type.gpu_milli) / self._most_gpu
        return self.floor.tightest(pod_type, self._first_best(fitting, 1 - (cpu_left + gpu_left) / 2))


class Fgd(_Ordered):
    """The node and card where the GPU capacity that a typical pod could not use grows least.

    That growth is the loss of usable capacity, less what the pod itself takes.
    """

    def __init__(self, workload: Workload, policy: Policy, seed: int) -> None:
        super().__init__(workload, policy, seed)
        typical = _typical_types(workload)
        self._typical_pods = sum(typical.values())
        self._cpu = np.array([pod_type.cpu_milli for pod_type in typical])
        self._cards = np.array([pod_type.cards for pod_type in typical])
        # A pod with no GPU can use none of a node's, so it weighs nothing here.
        weights = [
            self.floor.accepted_by(pod_type) * count * bool(pod_type.cards)
            for pod_type, count in typical.items()
        ]
        self._weights = np.array(weights).T
        self._serves = np.arange(CARD + 1)[:, None] >= np.array([pod_type.per_card for pod_type in typical])
        self._changes = zeros(len(workload.machines)) + 1
        # Per pod type and machine: the change at which it was last weighed, the loss, and the card.
        self._weighed: dict[PodType, Ints] = {}

    def remove(self, uid: str, pod_type: PodType, spot: Spot) -> None:
        super().remove(uid, pod_type, spot)
        self._changes[spot.machine] += 1

    def _choose(self, uid: str, pod_type: PodType) -> Spot | None:
        if not len(fitting := self.floor.fitting(pod_type)):
            return None
        key = pod_type._replace(memory_mib=0, models=())
        if key not in self._weighed:
            self._weighed[key] = np.zeros((3, len(self._changes)), dtype=np.int64)
        weighed_at, losses, cards = self._weighed[key]
        if len(stale := fitting[weighed_at[fitting] != self._changes[fitting]]):
            losses[stale], cards[stale] = self._least_losses(pod_type, stale)
            weighed_at[stale] = self._changes[stale]
        growth = (losses[fitting] / self._typical_pods - pod_type.gpu_milli) / CARD
        machine = self._first_best(fitting, 1 / (1 + np.exp(growth)))
        self._changes[machine] += 1
        return (
            Spot(machine, (int(cards[machine]),))
            if pod_type.is_share
            else self.floor.tightest(pod_type, machine)
        )

    def _least_losses(self, pod_type: PodType, machines: Ints) -> tuple[Ints, Ints]:
        free, cpu = self.floor.cards[machines], self.floor.cpu[machines]
        before = self._usable(machines, free, cpu)
        if not pod_type.is_share:
            taken = (free == CARD) & ((free == CARD).cumsum(axis=1) <= pod_type.cards)
            after = self._usable(machines, free - CARD * taken, cpu - pod_type.cpu_milli)
            return before - after, zeros(len(machines))
        rows, cards = np.nonzero(free >= pod_type.per_card)
        left = free[rows]
        left[np.arange(len(rows)), cards] -= pod_type.per_card
        losses = np.full(free.shape, np.iinfo(np.int64).max)
        losses[rows, cards] = before[rows] - self._usable(
            machines[rows], left, cpu[rows] - pod_type.cpu_milli
        )
        return losses.min(axis=1), losses.argmin(axis=1)

    def _usable(self, machines: Ints, free: Ints, cpu: Ints) -> Ints:
        serves = self._serves[free]  # by machine, card and typical pod type
        fits = (serves.sum(axis=1) >= self._cards) & (cpu[:, None] >= self._cpu)
        usable: Ints = (np.einsum("mc,mcs->ms", free, serves) * fits * self._weights[machines]).sum(axis=1)
        return usable


def _typical_types(workload: Workload) -> dict[PodType, int]:
    """FGD is told the whole mix in advance, and leaves memory out of it."""
    typical, wanted = {}, _TYPICAL * len(workload.pods)
    for pod_type, count in Counter(
        pod.pod_type._replace(memory_mib=0) for pod in workload.pods
    ).most_common():
        typical[pod_type] = count
        if (wanted := wanted - count) <= 0:
            break
    return typical
