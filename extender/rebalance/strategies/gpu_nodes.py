"""Which GPU nodes of a draft are wholly free."""

from extender.cluster.arrays import Ints, Mask, zeros
from extender.model.pods import Pod
from extender.placement.gpu_room import gpu_resources_of
from extender.rebalance.draft import Draft


class GpuNodes:
    def __init__(self, draft: Draft) -> None:
        self._cluster = cluster = draft.cluster
        self._resources = gpu_resources_of(cluster.nodes, draft.engine.policy)
        installed = sum(map(cluster.nodes.allocatable_of, self._resources), zeros(cluster.nodes.capacity))
        self.usable: Mask = (installed > 0) & draft.in_scope & ~cluster.nodes.cordoned(draft.every_slot)
        self._leaving = zeros(cluster.nodes.capacity)
        for pod in cluster.pods.values():
            if pod.terminating:
                self._leaving[cluster.nodes.slot_of(pod.node)] += self.held_by(pod)

    def held_by(self, pod: Pod) -> int:
        return sum(pod.demand.get(resource, 0) for resource in self._resources) if pod.shape else 0

    def held(self) -> Ints:
        """Per slot, by pods that are not terminating."""
        return sum(map(self._cluster.firm.requested, self._resources), -self._leaving)

    def wholly_free(self) -> Mask:
        free: Mask = self.usable & (self.held() == 0)
        return free
