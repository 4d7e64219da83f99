"""Who may be evicted to make room. Every search for victims takes one of these."""

from collections.abc import Callable
from typing import NamedTuple

from extender.cluster.arrays import Ints, Mask, Slots
from extender.cluster.state import Cluster
from extender.model.parsing.stand_ins import SET_ASIDE
from extender.model.pod.record import Pod

LOWEST_PRIORITY = -(2**31)  # a priority is an int32


class VictimPolicy(NamedTuple):
    cluster: Cluster
    below: int  # the priority that a victim's must be lower than
    allows: Callable[[Pod], bool] = lambda pod: True

    def outranks(self, pod: Pod) -> bool:
        return pod.priority < self.below

    def candidates(self, slot: int) -> list[Pod]:
        """Only pods that the watch shows on the node: not holds, nominees or what-ifs.

        Nor a pod that was set aside, since we cannot tell what protects it.
        """
        lower = filter(self.outranks, self.cluster.assumed.pods_on(slot))
        shown = (pod for pod in lower if self.cluster.pods.get(pod.uid) is pod)
        return [pod for pod in shown if SET_ASIDE not in pod.demand and self.allows(pod)]

    def leaving(self, node: str) -> list[Pod]:
        """Those that are on their way out already."""
        pods = self.cluster.assumed.pods_on(self.cluster.nodes.slot_of(node))
        return [pod for pod in pods if pod.terminating and self.outranks(pod)]

    def any_on(self, slots: Slots) -> Mask:
        return self.cluster.assumed.requested_below(self.below, "pods")[slots] > 0

    def room(self, resource: str) -> Ints:
        """Per slot: what would be free with every pod of lower priority gone."""
        nodes, assumed = self.cluster.nodes, self.cluster.assumed
        free = nodes.allocatable_of(resource) - assumed.requested(resource)
        return free + assumed.requested_below(self.below, resource)
