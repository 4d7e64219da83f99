"""Seats a job's members on nodes that other pods have to leave first, by eviction or by ending."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

from extender.cluster.state import Cluster
from extender.cluster.transaction import Transaction
from extender.model.pod.demand import Amounts
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod, real_demand
from extender.placement.decision import Placement
from extender.placement.devices.card_choice import cards_still_fit
from extender.placement.preemption.victims import budget_breakers
from extender.placement.seats import Seat, by_template, free_on
from extender.placement.steps import Steps

# Seats that the rules refuse although the amounts suit. Each costs about a quarter of a millisecond.
_MAX_MISSES = 4000

# For some alike members, of whom so many need a place: the seats, best first.
SeatsFor: TypeAlias = Callable[[list[PodInfo], int], Steps[Sequence[Seat]]]


@dataclass
class RoomSearch:
    cluster: Cluster
    place_on: Callable[[PodInfo, str], Placement | None]  # by every rule, on the cluster as it stands
    seats_for: SeatsFor
    # All that could leave a node, for when a port or an anti-affinity is in the way and not an amount.
    all_on: Callable[[PodInfo, str], Iterable[Pod]]
    keeps_budgets: bool = False
    may_lose: Callable[[list[Pod]], bool] = lambda gone: (
        True
    )  # asked about all victims so far, once they are gone
    _found: list[Placement] = field(default_factory=list)
    _misses: int = 0

    def run(self, orders: Iterable[Sequence[PodInfo]], quorum: int) -> Steps[list[Placement]]:
        """`quorum` placements, or none. Their victims are the pods that have to go, and no others."""
        for members in orders:
            self._found, self._misses = [], 0
            if found := (yield from self._seat_all(members, quorum)):
                return found
        return []

    def _seat_all(self, members: Sequence[PodInfo], quorum: int) -> Steps[list[Placement]]:
        with self.cluster.what_if() as what_if:
            left = len(members)
            for alike in by_template(members):
                left -= len(alike)
                if (wanted := min(len(alike), quorum - len(self._found))) > 0:
                    seats = yield from self.seats_for(alike, wanted)
                    if len(self._found) + min(len(seats), wanted) + left >= quorum:
                        yield from self._seat_alike(what_if, alike, seats, quorum)
                if len(self._found) + left < quorum:
                    return []
            return (yield from self._without_surplus(what_if))

    def _seat_alike(
        self, what_if: Transaction, waiting: list[PodInfo], seats: Sequence[Seat], quorum: int
    ) -> Steps[None]:
        """In several passes, since a spread rule opens a seat once a member has gone elsewhere."""
        waiting, whole_nodes = list(waiting), False
        while True:
            before = len(self._found)
            for seat in seats:
                if not waiting or len(self._found) >= quorum or self._misses > _MAX_MISSES:
                    return
                gone = self.all_on(waiting[0], seat.node) if whole_nodes else seat.gone
                self._seat_one(
                    what_if, waiting, seat.node, [pod for pod in gone if self.cluster.placed(pod.uid)]
                )
                yield
            if len(self._found) == before:
                if whole_nodes:
                    return
                whole_nodes = True

    def _seat_one(self, what_if: Transaction, waiting: list[PodInfo], node: str, gone: list[Pod]) -> None:
        for pod in gone:
            what_if.remove(pod.uid)
        # Members with volumes of their own may each be tied to other nodes.
        distinct = {each.pod.footprint.claims: each for each in reversed(waiting)}.values()
        tried = (self.place_on(each, node) for each in sorted(distinct, key=waiting.index))
        if placement := next(filter(None, tried), None):
            member = placement.pod_info
            fits = partial(self.place_on, member, node)
            needed = self._spare(what_if, node, gone, real_demand(member.pod), fits)
            placement = placement if needed == gone else fits()  # its cards may now be others
            breaks_budget = self.keeps_budgets and budget_breakers(self.cluster, needed)
            if placement and not breaks_budget and (not needed or self._may_also_lose(needed)):
                what_if.evict(needed)
                what_if.add(placement.pod)
                self._found.append(placement._replace(victims=needed))
                waiting.remove(member)
                return
        self._misses += 1
        for pod in gone:
            what_if.put_back(pod.uid)

    def _may_also_lose(self, victims: list[Pod]) -> bool:
        return self.may_lose([*(pod for each in self._found for pod in each.victims), *victims])

    def _without_surplus(self, what_if: Transaction) -> Steps[list[Placement]]:
        """A later member's victim may have freed enough for an earlier member on its node too."""
        by_node: dict[str, list[Placement]] = defaultdict(list)
        for placement in self._found:
            by_node[placement.node].append(placement)
        revised = {}
        for node, (first, *others) in by_node.items():
            if others and (gone := [pod for each in (first, *others) for pod in each.victims]):
                nothing = dict.fromkeys(real_demand(first.pod), 0)
                needed = self._spare(what_if, node, gone, nothing, partial(self._all_fit, by_node[node]))
                revised[first.pod_info] = first._replace(victims=needed)
                revised |= {each.pod_info: each._replace(victims=()) for each in others}
                yield
        return [revised.get(each.pod_info, each) for each in self._found]

    def _all_fit(self, placements: list[Placement]) -> bool:
        return all(
            self.place_on(each.pod_info, each.node) and cards_still_fit(self.cluster, each.pod)
            for each in placements
        )

    def _spare(
        self, what_if: Transaction, node: str, gone: list[Pod], demand: Amounts, fits: Callable[[], object]
    ) -> list[Pod]:
        """Puts back each pod that leaves enough room, the dearest first. Returns the others."""
        needed, slot = [], self.cluster.nodes.slot_of(node)
        for pod in reversed(gone):
            free = free_on(self.cluster, slot, demand)
            # Cards that it shares with pods which stay are not free in any case.
            if pod.resource_claims or all(
                free[r] - pod.demand[r] >= n for r, n in demand.items() if pod.demand.get(r)
            ):
                what_if.put_back(pod.uid)
                if fits():
                    continue
                what_if.remove(pod.uid)
            needed.append(pod)
        return needed[::-1]
