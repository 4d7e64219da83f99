"""Finds room in the draft for all the members that a job needs, or for none. A pod is a job of one."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Mask, Slots
from extender.cluster.transaction import Transaction
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod, real_demand
from extender.placement.queueing.line import owner_of
from extender.rebalance.planning.draft import Step
from extender.rebalance.planning.plan import Beneficiary
from extender.rebalance.planning.turn import Turn
from extender.rebalance.state.residents import Resident
from extender.rebalance.strategies.clearing import Clearings, Terms

# How often a gang's nodes are chosen anew, without those that could not be cleared.
_MAX_CHOICES = 3


class Member(NamedTuple):
    resident: Resident
    pod_info: PodInfo

    def may_follow(self, needed: int) -> bool:
        """Whether a node that refuses it now may take it once another member is placed."""
        return needed > 1 and self.pod_info.needs_company


class Seating:
    """For one job. Its members come in placing order."""

    def __init__(self, turn: Turn, clearings: Clearings, members: list[Member], needed: int) -> None:
        self.steps: list[Step] = []
        self.has_filtered = False  # whether any node had the amounts for a member
        self._turn = turn
        self._draft = draft = turn.draft
        self._clearings = clearings
        self._members = members
        self._needed = needed
        self._seated: dict[Resident, Beneficiary] = {}
        self._hosts: dict[Hashable, Mask] = {}
        # Where other moves have begun to free room, a later round sees what is left to do.
        self._untouched: Mask = draft.departures == 0
        holds, owner = draft.cluster.holds, owner_of(members[0].pod_info)
        self._held = self._mask_of([node for node, each in holds.held().items() if each.owner == owner])
        # The node that an earlier round began to clear for each, or found free.
        self._reserved = {each.resident: holds.nodes_reserved_for(each.pod_info.pod.uid) for each in members}

    @property
    def beneficiaries(self) -> list[Beneficiary]:
        return list(self._seated.values())

    def hosts(self, member: Member) -> Mask:
        """The nodes on which it fits, or might with other pods gone."""
        key = member.pod_info.kind, *self._reserved[member.resident]  # a reservation lets it into held room
        if key not in self._hosts or member.may_follow(self._needed):
            verdict = self._turn.destinations.filter(member.resident, self._draft.every_slot)
            self._hosts[key] = (verdict.passing | verdict.resolvable()) & self._draft.ready
        return self._hosts[key]

    def seat_all(self, name: str) -> bool:
        """If it succeeds, the members and the moves are in the draft. If not, the draft is as it was."""
        for member in self._unseated():
            if reserved := self._reserved[member.resident]:
                self._seat_as_it_is(member, self._mask_of(reserved))
        no_room: set[Hashable] = set()
        for member in self._unseated():
            if member.pod_info.kind not in no_room and not self._seat_as_it_is(member, self._draft.ready):
                no_room.add(member.pod_info.kind)
        if len(self._seated) == self._needed or self._make_room(name):
            self._draft.open &= ~self._cleared()
            return True
        self._unseat_after(0)
        return False

    def _unseated(self) -> Iterator[Member]:
        """Until enough have a seat. Those with reserved room go first, so that no other takes it."""
        for member in sorted(self._members, key=lambda each: not self._reserved[each.resident]):
            if len(self._seated) < self._needed and member.resident not in self._seated:
                yield member

    def _seat_as_it_is(self, member: Member, nodes: Mask) -> bool:
        # A gang's moves are checked on the live cluster, which does not show what other batches will free.
        nodes = nodes & self.hosts(member) & (self._untouched | (self._needed == 1))
        for resource, amount in real_demand(member.pod_info.pod).items():
            nodes &= self._clearings.idle(resource) >= amount
        if not len(slots := np.flatnonzero(nodes)):
            return False
        self.has_filtered, destinations = True, self._turn.destinations
        with self._clearings.without_terminating():
            if not len(feasible := slots[destinations.filter(member.resident, slots).passing]):
                return False
            # Replacements cannot use the job's held room, so its members leave them the rest.
            held = feasible[self._held[feasible]]
            placed = destinations.expected_place(member.resident, held if len(held) else feasible)
        self._seat(member, placed)
        return True

    def _make_room(self, name: str) -> bool:
        """The best place for a replacement is often the very node that the next member needs.

        So a gang's nodes are first chosen with no thought of replacements, and then take none.
        """
        candidates = self._draft.ready.copy()
        for choice in range(_MAX_CHOICES if self._needed - len(self._seated) > 1 else 0):
            if (chosen := self._choose_nodes(candidates)) is None:
                if not choice:
                    return False
                break
            if self._try_moves(name, chosen):
                return True
            candidates &= ~chosen | self._cleared()
            self._take_back()
        if not (is_seated := self._try_moves(name, self._mask_of([]))):
            self._take_back()
        return is_seated

    def _choose_nodes(self, candidates: Mask) -> Mask | None:
        before, nodes = len(self._seated), list[str]()
        with self._draft.cluster.what_if() as what_if:
            is_possible = self._seat_rest(partial(self._imagine_clearing, what_if, nodes), candidates)
            self._unseat_after(before)
        self._clearings.forget_bounds()
        return self._mask_of(nodes) if is_possible else None

    def _try_moves(self, name: str, spared: Mask) -> bool:
        """After a failure, its moves are still in the draft."""
        before = len(self._seated)
        forget_failures = self._turn.checkpoint() if self._needed > 1 else None
        if self._seat_rest(partial(self._clear, name, spared), self._draft.ready):
            return True
        self._unseat_after(before)
        if forget_failures:  # they may be due to room that the gang gives back
            forget_failures()
            self._clearings.forget_bounds()
        return False

    def _take_back(self) -> None:
        self._turn.take_back(self.steps)
        self.steps = []

    def _seat_rest(self, clear: Callable[[Member, Slots], Pod | None], candidates: Mask) -> bool:
        draft, before = self._draft, len(self._seated)
        no_room: set[Hashable] = set()
        for member in self._unseated():
            reserved = self._reserved[member.resident]
            # A clearing may have left room for a second member.
            if (key := (member.pod_info.kind, *reserved)) in no_room or (
                len(self._seated) > before and self._seat_as_it_is(member, draft.ready)
            ):
                continue
            nodes = self.hosts(member) & candidates & draft.in_scope & draft.open & self._untouched
            choices = [self._mask_of(reserved)] if reserved else [self._held, ~self._held]
            found = (clear(member, np.flatnonzero(nodes & each)) for each in choices if each.any())
            if placed := next(filter(None, found), None):
                self._seat(member, placed)
            elif len(self._members) == self._needed:
                return False
            else:
                no_room.add(key)
        return len(self._seated) == self._needed

    def _clear(self, name: str, spared: Mask, member: Member, slots: Slots) -> Pod | None:
        terms = Terms(name, self._draft.open & ~spared & ~self._cleared(), self.steps)
        if not (found := self._clearings.cheapest(member.resident, slots, terms)):
            return None
        self.steps += found[1]
        return found[0]

    def _imagine_clearing(
        self, what_if: Transaction, nodes: list[str], member: Member, slots: Slots
    ) -> Pod | None:
        if not (found := self._clearings.likeliest(member.resident, slots)):
            return None
        slot, chosen = found
        for each in chosen:
            what_if.remove(each.pod.uid)
        nodes.append(node := self._draft.cluster.nodes.names[slot])
        with self._clearings.without_terminating_on(slot):
            return self._draft.engine.placed_on(member.pod_info, node)

    def _seat(self, member: Member, placed: Pod) -> None:
        self._draft.seat(placed)
        self._seated[member.resident] = Beneficiary(member.pod_info, placed)

    def _unseat_after(self, count: int) -> None:
        while len(self._seated) > count:
            self._draft.unseat(self._seated.popitem()[1].placed)

    def _cleared(self) -> Mask:
        return self._mask_of([step.move.pod.node for step in self.steps])

    def _mask_of(self, names: list[str]) -> Mask:
        nodes = self._draft.cluster.nodes
        return nodes.mask_of(nodes.slots_of(names))
