"""When running pods should end, and so which seats should be free soonest."""

import math
from itertools import islice

from extender.cluster.arrays import Slots
from extender.cluster.state import Cluster
from extender.model.parsing.stand_ins import SET_ASIDE
from extender.model.pod.record import CONTROLLER, Pod, belongs_to_its_node
from extender.placement.cycle_state import CycleState
from extender.placement.seats import Seat, counted_demand, seats_on
from extender.placement.steps import Steps

# Their pods are restarted for ever.
_ENDLESS = ("ReplicaSet/", "StatefulSet/", "ReplicationController/")
_LEAST_WAIT = 0.001  # a pod that is still there is worse than none


class Endings:
    """As seen at one moment."""

    def __init__(self, cluster: Cluster) -> None:
        self.now = cluster.wall_clock()
        self._cluster = cluster
        self._waits: dict[Pod, float] = {}
        self._in_order: dict[str, list[Pod]] = {}

    def wait_for(self, pods: tuple[Pod, ...]) -> float:
        """Seconds until the last of a seat's pods has gone."""
        return self._waits[pods[-1]] if pods else 0

    def declared_end(self, pod: Pod) -> float | None:
        if pod.terminating:
            return self.now
        return (
            min(pod.since, self.now) + pod.deadline_seconds + pod.grace_seconds
            if pod.deadline_seconds
            else None
        )

    def on(self, node: str) -> list[Pod]:
        """The pods that will end, the soonest first."""
        if node not in self._in_order:
            pods = self._cluster.assumed.pods_on(self._cluster.nodes.slot_of(node))
            waits = {pod: wait for pod in pods if (wait := self._wait(pod)) < math.inf}
            self._waits |= waits
            self._in_order[node] = sorted(waits, key=waits.__getitem__)
        return self._in_order[node]

    def seats(self, state: CycleState, slots: Slots, most: int) -> Steps[list[Seat]]:
        """Up to so many on each node."""
        cluster, demand, seats = self._cluster, counted_demand(state), list[Seat]()
        for node in [cluster.nodes.names[slot] for slot in slots.tolist()]:
            seats += islice(
                seats_on(cluster, node, demand, self.on(node), lambda pod: cluster.placed(pod.uid)), most
            )
            yield
        return seats

    def _wait(self, pod: Pod) -> float:
        if (end := self.declared_end(pod)) is not None:
            return max(end - self.now, _LEAST_WAIT)
        if pod.labels.get(CONTROLLER, "").startswith(_ENDLESS) or belongs_to_its_node(pod):
            return math.inf
        # Part of a gang waits for the rest, which may need the very room that we would hold.
        if SET_ASIDE in pod.demand or (pod.in_gang and self._cluster.jobs[pod.job].unbound):
            return math.inf
        # Most jobs are short and a few run for days, so the best guess is as long again as it has run.
        return max(self.now - pod.since, _LEAST_WAIT)
