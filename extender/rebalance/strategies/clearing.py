"""The search for the node on which the fewest moves make room for a Pending pod."""

import heapq
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple, TypeVar

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots, zeros
from extender.cluster.transaction import Transaction
from extender.model.pod.record import Pod, real_demand
from extender.placement.preemption.victim_policy import VictimPolicy
from extender.placement.preemption.victims import choose_victims, shortfall
from extender.placement.steps import complete
from extender.rebalance.planning.draft import Step
from extender.rebalance.planning.turn import Goal, Turn
from extender.rebalance.state.residents import Resident
from extender.rebalance.strategies.covering import Cost, cheapest_cover, cost_of

# Nodes are tried in order of their least possible cost, so the best is nearly always among the first.
MAX_NODES_TRIED = 32

_Found = TypeVar("_Found")


class Terms(NamedTuple):
    """What one clearing has in common with the others for its job."""

    job: str  # its name
    destinations: Mask
    earlier: Sequence[Step]  # limits and budgets count them all together


class _Prospect(NamedTuple):
    cost: Cost  # until the pods are chosen, the least that is possible
    is_estimate: bool
    slot: int
    chosen: list[Resident]


class Clearings:
    """For one turn. Terminating pods count as gone."""

    def __init__(self, turn: Turn, may_move: Callable[[Resident], bool], max_moves: int) -> None:
        self.nodes_tried = 0
        self._turn = turn
        self._may_move = may_move
        self._cluster = cluster = turn.draft.cluster
        self._max_moves = min(max_moves, int(cluster.assumed.requested("pods").max(initial=1)))
        self._terminating = [each.pod.uid for each in turn.draft.terminating]
        # By resource, per slot: the most that one move could free, that two could, and so on.
        self._freeable: dict[str, Ints] = {}
        self._bounded_for: Pod | None = None

    def idle(self, resource: str) -> Ints:
        return self._cluster.nodes.allocatable_of(resource) - self._turn.draft.lasting(resource)

    def without_terminating(self) -> Transaction:
        return self._cluster.what_if(without=self._terminating)

    def cheapest(self, waiting: Resident, slots: Slots, terms: Terms) -> tuple[Pod, list[Step]] | None:
        """The Pending pod as it would be placed, and the moves for that, which are made in the draft."""
        return self._search(waiting, slots, partial(self._clear, waiting, terms))

    def likeliest(self, waiting: Resident, slots: Slots) -> tuple[int, list[Resident]] | None:
        """The slot and the pods that `cheapest` would choose if every replacement had a place."""
        return self._search(waiting, slots, lambda slot, chosen: (slot, chosen))

    def forget_bounds(self) -> None:
        """They hold only while fewer and fewer pods may go."""
        self._freeable.clear()

    def _search(
        self,
        waiting: Resident,
        slots: Slots,
        clear: Callable[[int, list[Resident]], _Found | Resident | None],
    ) -> _Found | None:
        last, self._bounded_for = self._bounded_for, waiting.pod
        if last and (last.priority < waiting.pod.priority or (last.in_gang and last.job != waiting.pod.job)):
            self.forget_bounds()
        lacking = {name: amount - self.idle(name) for name, amount in real_demand(waiting.pod).items()}
        prospects = self._estimates(waiting.pod, slots, lacking)
        movable: dict[int, list[Resident]] = {}  # on the nodes tried
        while prospects:
            cost, is_estimate, slot, chosen = prospect = heapq.heappop(prospects)
            if not is_estimate:
                if (outcome := clear(slot, chosen)) is None:
                    continue
                if not isinstance(outcome, Resident):
                    return outcome
                movable[slot].remove(outcome)  # smaller pods may have places where it has none
            elif len(movable) == MAX_NODES_TRIED:
                continue
            elif (moves := self._look_closer(waiting.pod, slot, lacking)) > cost.pods:
                if moves <= self._max_moves:
                    heapq.heappush(prospects, prospect._replace(cost=Cost(moves, cost.gpus)))
                continue
            else:
                movable[slot] = list(filter(self._may_move, self._not_above(waiting.pod, slot)))
                self.nodes_tried += 1
            if chosen := self._choose(waiting, slot, movable[slot]):
                heapq.heappush(prospects, _Prospect(cost_of(chosen), False, slot, chosen))
        return None

    def _estimates(self, pod: Pod, slots: Slots, lacking: dict[str, Ints]) -> list[_Prospect]:
        moves = zeros(len(slots)) + 1
        for resource, amounts in lacking.items():
            if resource not in self._freeable:
                in_use = self._cluster.assumed.requested(resource)
                self._freeable[resource] = np.repeat(in_use[:, None], self._max_moves, axis=1)
            if len(short := np.flatnonzero(amounts[slots] > 0)):
                too_little = self._freeable[resource][slots[short]] < amounts[slots[short], None]
                moves[short] = np.maximum(moves[short], too_little.sum(axis=1) + 1)
        gpus = lacking[pod.gpu_request.resource][slots].clip(0) if pod.gpu_request else zeros(len(slots))
        rows = np.column_stack((moves, gpus, slots))[moves <= self._max_moves]
        in_order = rows[np.lexsort(rows.T[::-1])].tolist()  # which makes it a heap
        return [_Prospect(Cost(pods, cards), True, slot, []) for pods, cards, slot in in_order]

    def _look_closer(self, pod: Pod, slot: int, lacking: dict[str, Ints]) -> int:
        """The fewest moves that could do, given which pods may go. Later estimates start from this."""
        moves, residents = 1, self._not_above(pod, slot)
        for resource in (name for name, amounts in lacking.items() if amounts[slot] > 0):
            holders = [each for each in residents if each.pod.demand.get(resource)]
            holders.sort(key=lambda each: -each.pod.demand[resource])
            largest = holders[: self._max_moves]
            if sum(each.pod.demand[resource] for each in largest) >= lacking[resource][slot]:
                largest = list(islice(filter(self._may_move, holders), self._max_moves))
            freed = list(accumulate(each.pod.demand[resource] for each in largest)) or [0]
            self._freeable[resource][slot] = row = freed + freed[-1:] * (self._max_moves - len(freed))
            moves = max(moves, sum(amount < lacking[resource][slot] for amount in row) + 1)
        return int(moves)

    def _not_above(self, pod: Pod, slot: int) -> list[Resident]:
        policy = VictimPolicy(self._cluster, pod.priority + 1)  # a moved pod runs on, so equals may go too
        return [
            each
            for each in self._turn.draft.residents_on(slot)
            if policy.outranks(each.pod)
            and self._cluster.placed(each.pod.uid)  # a what-if may have taken it away
            and not (pod.in_gang and each.pod.job == pod.job)  # its gang would then lack that one
        ]

    def _choose(self, waiting: Resident, slot: int, movable: list[Resident]) -> list[Resident]:
        """Those that have to go. None do if no allowed set is enough."""
        cluster = self._cluster
        with self.without_terminating_on(slot):
            chosen = cheapest_cover(movable, shortfall(cluster, waiting.pod, slot))
            if chosen is None or len(chosen) > self._max_moves:
                return []
            with cluster.what_if(without=[each.pod.uid for each in chosen]):
                if self._fits(waiting, slot):
                    return chosen
            # Something other than amounts is in the way too: a shared card, a port or an anti-affinity.
            by_pod = {each.pod: each for each in movable}
            victims = complete(
                choose_victims(cluster, waiting.pod, slot, list(by_pod), lambda: self._fits(waiting, slot))
            )
        return [by_pod[pod] for pod in victims] if victims and len(victims) <= self._max_moves else []

    def _clear(
        self, waiting: Resident, terms: Terms, slot: int, chosen: list[Resident]
    ) -> tuple[Pod, list[Step]] | Resident | None:
        """The Pending pod as placed and the moves. On a failure, the pod that cannot go, or None."""
        turn, draft = self._turn, self._turn.draft
        if draft.departures[slot] + len(chosen) > self._max_moves:  # with those for another member
            return None
        pods = [*(step.move.pod for step in terms.earlier), *(each.pod for each in chosen)]
        if reason := turn.allowance.refusal(pods):
            turn.note(reason)
            return None
        goal = Goal(f"makes room for {terms.job}", terms.destinations, keeps_preferences=False, urgent=True)
        if not isinstance(steps := turn.try_together(chosen, goal), list):
            return steps
        with self.without_terminating_on(slot):
            if self._fits(waiting, slot):  # a pod that it must avoid may have stayed in the zone
                pod_info = turn.destinations.replacement(waiting)
                return draft.engine.placed_on(pod_info, self._cluster.nodes.names[slot]), steps
        turn.take_back(steps)
        return None

    def without_terminating_on(self, slot: int) -> Transaction:
        pods = self._cluster.assumed.pods_on(slot)
        return self._cluster.what_if(without=[pod.uid for pod in pods if pod.terminating])

    def _fits(self, waiting: Resident, slot: int) -> bool:
        return bool(self._turn.destinations.filter(waiting, np.array([slot])).passing[0])
