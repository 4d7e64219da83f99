"""The nodes that kube-scheduler has offered a gang's members. It knows more than we do, such as volumes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from extender.cluster.arrays import Mask, Slots, grown
from extender.cluster.state import Cluster
from extender.model.pod.info import PodInfo
from extender.placement.cycle_state import CycleState
from extender.placement.rule import Reads, Refusal, Refusals, Rule, Scope, Wakes

# kube-scheduler looks at every node until it has found this many, so a shorter list is complete.
_SMALLEST_SAMPLE = 100
# Its cache can be behind ours for a moment, and then a node that it left out is not lost for long.
_DECLINED_SECONDS = 60.0
_DECLINED_SECONDS_IF_OPAQUE = 1800.0
_CATCH_UP_SECONDS = 15.0  # for its cache, and for its longest backoff before it asks again


@dataclass(slots=True)
class _Offer:
    offered: Mask
    declined: Mask  # left out, although the member fitted there as far as we could see
    until: float = 0
    declined_at: float = 0  # when it last left out a further node
    is_small_sample: bool = False  # too few for the gang, so that it says nothing about the other nodes


def is_opaque(member: PodInfo) -> bool:
    """Whether it needs something that only kube-scheduler checks."""
    return bool(member.pod.footprint.claims or member.unevaluated or member.need.unknown)


def likeness(member: PodInfo) -> Hashable:
    """Equal for members to which kube-scheduler would offer the same nodes."""
    return member.kind, (member.unevaluated or member.need.unknown) and member.pod.uid


class Offers:
    def __init__(self, cluster: Cluster) -> None:
        self.version = 0
        self._cluster = cluster
        self._by_likeness: dict[Hashable, _Offer] = {}

    def add(self, member: PodInfo, slots: Slots) -> None:
        """Some of the nodes that would do: candidates for preemption, or a nominated node."""
        offer = self._of(member)
        self.version += not offer.offered[slots].all()
        offer.offered[slots], offer.declined[slots] = True, False

    def add_all(self, member: PodInfo, slots: Slots, expected: Slots, gang_size: int) -> None:
        """A filter call's nodes. `expected` are those that we would have offered."""
        self.add(member, slots)
        offer, nodes, opaque = self._of(member), self._cluster.nodes, is_opaque(member)
        offer.is_small_sample = _SMALLEST_SAMPLE <= len(slots) < gang_size
        declined = nodes.mask_of(expected) & ~nodes.mask_of(slots) & (not offer.is_small_sample)
        if opaque:  # a volume's nodes do not change, and a full node is left out either way
            declined |= offer.declined
        self.version += not np.array_equal(declined, offer.declined)
        if (declined & ~offer.declined).any():
            offer.declined_at = self._cluster.clock()
        offer.declined, offer.offered = declined, offer.offered & ~declined
        offer.until = self._cluster.clock() + (_DECLINED_SECONDS_IF_OPAQUE if opaque else _DECLINED_SECONDS)

    def declined(self, member: PodInfo) -> Mask:
        return self._of(member).declined

    def declined_for_holding(self, member: PodInfo) -> Mask:
        """At first without its held nodes, which we may have seen come free before kube-scheduler did."""
        cluster, offer = self._cluster, self._of(member)
        if not offer.declined.any() or cluster.clock() - offer.declined_at >= _CATCH_UP_SECONDS:
            return offer.declined
        held = [node for node, each in cluster.holds.held().items() if each.owner == member.pod.job]
        return offer.declined & ~cluster.nodes.mask_of(cluster.nodes.slots_of(held))

    def offered(self, member: PodInfo) -> Mask:
        return self._of(member).offered

    def declined_for_evicting(self, member: PodInfo) -> Mask:
        """Nobody is evicted on a guess about a volume."""
        return ~self.offered(member) if is_opaque(member) else self.declined(member)

    def vouch_for(self, member: PodInfo, node: str) -> bool:
        """Whether kube-scheduler can be expected to put the member there."""
        offer, slot = self._of(member), self._cluster.nodes.slot_of(node)
        # Such a node is offered only once other members have been placed.
        opens_later = member.needs_company or (offer.until and any(each.hard for each in member.constraints))
        return bool(
            offer.offered[slot] or offer.is_small_sample or (opens_later and not offer.declined[slot])
        )

    def _of(self, member: PodInfo) -> _Offer:
        size = self._cluster.nodes.capacity
        if not (offer := self._by_likeness.get(key := likeness(member))):
            offer = self._by_likeness[key] = _Offer(np.zeros(size, np.bool_), np.zeros(size, np.bool_))
        elif len(offer.offered) < size:
            offer.offered, offer.declined = grown(offer.offered, size), grown(offer.declined, size)
        if 0 < offer.until < self._cluster.clock():
            offer.declined[:], offer.until = False, 0
        return offer


def offer_rule(
    offers_of: dict[tuple[str, str], Offers], declined: Callable[[Offers, PodInfo], Mask] = Offers.declined
) -> Rule:
    """Keeps a plan to what kube-scheduler would follow."""

    def refusals(state: CycleState) -> Refusals:
        member = state.pod_info
        if member.gang and member.pod.job and (offers := offers_of.get(member.pod.job)):
            refused = declined(offers, member)
            yield Refusal("node(s) were not offered by kube-scheduler"), refused[state.slots]

    return Rule(refusals, Scope.OURS, Reads.NOTHING_SPECIAL, lambda _: Wakes.NOTHING_ELSE, False)
