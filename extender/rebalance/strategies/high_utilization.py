"""HighNodeUtilization: empties nodes that are under the thresholds into the others."""

from typing import Literal

from extender.cluster.arrays import Mask
from extender.model.pod.record import real_demand
from extender.rebalance.planning.draft import Step
from extender.rebalance.planning.turn import Goal, Turn
from extender.rebalance.state.residents import Resident
from extender.rebalance.strategies.base import Welcome
from extender.rebalance.strategies.loads import Loads
from extender.rebalance.strategies.utilization import ByUtilization

_ORDINARY_RESOURCES = frozenset(("cpu", "memory", "pods"))


class HighNodeUtilization(ByUtilization):
    eviction_modes: frozenset[Literal["OnlyThresholdingResources"]] = frozenset()

    def welcome(self, turn: Turn) -> Welcome | None:
        loads = Loads(turn.draft)

        def busy_nodes(resident: Resident) -> Mask | None:
            if not self._concerns(resident):
                return None
            busy = loads.known & ~loads.within(self.thresholds) & ~loads.cordoned
            return busy if busy.any() else None  # with no destination, this plugin empties no node

        return busy_nodes

    def run(self, turn: Turn) -> None:
        loads = Loads(turn.draft)
        under = loads.within(self.thresholds)
        if reason := self.idle_reason(under, loads.known):
            turn.note(reason)
            return
        goal = Goal("its node is under the thresholds, and can be emptied", ~under & ~loads.cordoned)
        for slot in loads.in_order(under, self.thresholds):
            if turn.draft.expects_pods(slot):
                turn.note("a node that other pods are about to join is not emptied")
            elif isinstance(steps := turn.try_together(self._to_move(turn, slot), goal), list):
                _keep_what_is_allowed(turn, steps)

    def _concerns(self, resident: Resident) -> bool:
        """Thresholds on GPUs alone are no reason to move a pod that has none."""
        if not self.eviction_modes and self.thresholds.keys() & _ORDINARY_RESOURCES:
            return True
        return not self.thresholds.keys().isdisjoint(real_demand(resident.pod))

    def _to_move(self, turn: Turn, slot: int) -> list[Resident]:
        """Every pod that the policy lets go, or none if one of those has to stay for now."""
        pods = []
        for resident in filter(self._concerns, self.candidates(turn, slot)):
            if reason := turn.protections.reason(resident):
                turn.note(reason, resident)
            elif resident.is_replaced_elsewhere or not resident.controller:  # a daemon goes with its node
                pods.append(resident)
        if any(map(turn.has_given_up_on, pods)):
            return []
        for resident in pods:
            if reason := turn.objection(resident):
                turn.note(f"{reason}, so its node cannot be emptied", resident)
                return []
        return pods


def _keep_what_is_allowed(turn: Turn, steps: list[Step]) -> None:
    """Later rounds move the rest, so their room is not given to the pods of another node."""
    for position, step in enumerate(steps):
        if reason := turn.allowance.refusal([step.move.pod]):
            turn.note(reason, step.move.resident)
            turn.take_back(steps[position:])
            for placed in filter(None, (each.placed for each in steps[position:])):
                turn.draft.withhold(placed)
            return
        turn.keep([step])
