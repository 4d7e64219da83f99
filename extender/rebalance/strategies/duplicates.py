"""RemoveDuplicates: no node keeps more than its even share of a controller's pods."""

import math
from collections import Counter, defaultdict
from itertools import chain

import numpy as np

from extender.placement.hosts import possible_hosts
from extender.rebalance.planning.turn import Goal, Turn
from extender.rebalance.policy.arguments import Choice
from extender.rebalance.state.residents import Resident, eviction_order
from extender.rebalance.strategies.base import Strategy


class RemoveDuplicates(Strategy):
    point = "balance"
    namespaces: Choice = Choice()
    exclude_owner_kinds: frozenset[str] = frozenset()

    def run(self, turn: Turn) -> None:
        groups: dict[object, list[Resident]] = defaultdict(list)
        for each in chain.from_iterable(turn.draft.workloads.values()):
            counts = each.pod.node and each.controller and each.is_active
            if counts and self.namespaces.admits(each.pod.namespace):
                groups[each.controller_key, each.images].append(each)
        for group in groups.values():
            if len(group) > 1 and self.exclude_owner_kinds.isdisjoint(group[0].owner_kinds):
                _even_out(turn, group)


def _even_out(turn: Turn, group: list[Resident]) -> None:
    draft = turn.draft
    # Earlier plugins may have moved some, so the draft says where each is now.
    now_on = Counter(pod.node for each in group if (pod := draft.cluster.placed(each.pod.uid)))
    if max(now_on.values(), default=0) < 2:
        return
    hosts = possible_hosts(turn.destinations.state(group[0], draft.every_slot))
    if (usable := int(np.count_nonzero(draft.in_scope[hosts]))) < 2:
        return
    slots = draft.cluster.nodes.slots_of(list(now_on.elements()))
    counts = np.bincount(slots, minlength=len(draft.every_slot))
    share = math.ceil(counts[draft.in_scope].sum() / usable)
    for resident in sorted(group, key=eviction_order):
        slot = draft.slot_of(resident)
        is_surplus = counts[slot] > share and draft.in_scope[slot] and resident.pod.uid not in draft.moved
        if is_surplus and not turn.has_given_up_on(resident):
            reason = f"{counts[slot]} pods of {resident.controller} share the node; its share is {share}"
            if placed := turn.move(resident, Goal(reason, counts < share)):
                counts[slot] -= 1
                counts[draft.cluster.nodes.slot_of(placed.node)] += 1
