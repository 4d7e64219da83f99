"""Who may be evicted to make room. Every search for victims takes one of these."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from extender.cluster.arrays import Ints, Mask, Slots
from extender.cluster.state import Cluster
from extender.model.parsing.stand_ins import SET_ASIDE
from extender.model.pod.record import SYSTEM_CRITICAL, Pod, belongs_to_its_node
from extender.placement.engine import Engine
from extender.placement.teams.borrowing import Borrowers

LOWEST_PRIORITY = -(2**31)  # a priority is an int32


class VictimPolicy(NamedTuple):
    cluster: Cluster
    below: int  # the priority that a victim's must be lower than
    allows: Callable[[Pod], bool] = lambda pod: True
    borrowers: Borrowers | None = None  # if other teams must keep their guarantees

    @classmethod
    def by_priority(
        cls, engine: Engine, preemptor: Pod, allows: Callable[[Pod], bool] = lambda pod: True
    ) -> "VictimPolicy":
        """No priority takes another team's guaranteed GPUs, or two teams could evict each other in turn."""
        borrowers = None
        is_exempt = preemptor.priority >= SYSTEM_CRITICAL or belongs_to_its_node(preemptor)
        if (teams := engine.teams) and not is_exempt:
            borrowers = Borrowers(engine.cluster, teams, preemptor)
        return cls(engine.cluster, preemptor.priority, allows, borrowers)

    def outranks(self, pod: Pod) -> bool:
        return pod.priority < self.below

    def candidates(self, slot: int) -> list[Pod]:
        """Only pods that the watch shows on the node: not holds, nominees or what-ifs.

        Nor a pod that was set aside, since we cannot tell what protects it.
        """
        lower = filter(self.outranks, self.cluster.assumed.pods_on(slot))
        shown = (pod for pod in lower if self.cluster.pods.get(pod.uid) is pod)
        return self.affordable([pod for pod in shown if SET_ASIDE not in pod.demand and self.allows(pod)])

    def affordable(self, pods: list[Pod]) -> list[Pod]:
        """Those that could all go: the lowest priorities, unless only others would free enough."""
        if not self.borrowers:
            return pods
        choices = self.borrowers.choices(sorted(pods, key=lambda pod: (pod.priority, -pod.since)))
        wanted = cards_of_pod(self.borrowers.taker)
        return max(choices, key=lambda each: min(sum(map(cards_of_pod, each)), wanted))

    def keeps_guarantees(self, gone: Iterable[Pod]) -> bool:
        """For victims that an open what-if has removed."""
        return not self.borrowers or self.borrowers.can_do_without(gone)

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


def cards_of_pod(pod: Pod) -> int:
    return pod.gpu_request.size.cards if pod.gpu_request else 0
