"""A node for each member of a gang, from the moment that they are reserved until all are bound.

reserved  the members are refused, until any victims have gone and kube-scheduler has offered the nodes
open      filter gives each member its node
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from extender.actions.jobs.offers import is_opaque, likeness
from extender.cluster.state import Cluster
from extender.model.pod.info import PodInfo
from extender.model.pod.rationale import Rationale
from extender.model.pod.record import Pod
from extender.placement.decision import Placement
from extender.placement.seats import still_fit

# With no progress for this long, kube-scheduler is not following. Its longest backoff is 10 s.
PLAN_SECONDS = 30.0
_LEAVING_SECONDS = 120.0  # beyond a victim's grace period
_MAX_GRACE_SECONDS = 24 * 3600
_PROVISIONING_SECONDS = 600.0  # kube-scheduler waits this long for a volume between filter and bind


class GangPlan:
    def __init__(self, cluster: Cluster, placements: Sequence[Placement]) -> None:
        self.is_open = False
        self.victims = [victim for each in placements for victim in each.victims]
        self.passed: set[str] = set()  # the members that filter has let through
        self.nudged_at = -math.inf
        self._cluster = cluster
        self._seats = {each.pod_info.pod.uid: each for each in placements}
        self._named: set[str] = set()  # the nodes whose victims a preempt reply has named
        self._progress: object = None
        self._deadline = 0.0
        for each in placements:
            cluster.plan(each.pod)
        self._first = placements[0].pod
        self.confirm_victims()

    @property
    def seats(self) -> list[Placement]:
        """Those of the members that still wait, with no bind under way."""
        holds = self._cluster.holds
        return [
            each for uid, each in self._seats.items() if uid in holds.planned and uid not in holds.assumed
        ]

    @property
    def is_done(self) -> bool:
        return not any(uid in self._cluster.holds.planned for uid in self._seats)

    @property
    def present_victims(self) -> list[Pod]:
        """One that has gone still counts until its claims have been released."""
        lingering = self._cluster.claims.lingering() if self.victims else ()
        shown = (
            replace(v, terminating=True) if v.uid in lingering else self._cluster.placed(v.uid)
            for v in self.victims
        )
        return list(filter(None, shown))

    @property
    def living_victims(self) -> list[Pod]:
        return [pod for pod in self.present_victims if not pod.terminating]

    def node_of(self, uid: str) -> str | None:
        return self._seats[uid].node if uid in self._seats else None

    def rationale_of(self, uid: str) -> Rationale:
        return self._seats[uid].rationale

    def has_room(self) -> bool:
        """A quick check. Another scheduler's pod, or at first a more urgent one, may take the room."""
        seats = [self._cluster.holds.planned[each.pod_info.pod.uid] for each in self.seats]
        rivals = self._cluster.holds.reserved_against(seats[0]) if seats and not self.is_open else ()
        nodes = {each.node for each in seats}
        return still_fit(
            self._cluster, {p.uid: p for p in (*rivals, *seats) if p.node in nodes}.values(), self.victims
        )

    def has_expired(self) -> bool:
        present, seats, now = self.present_victims, self.seats, self._cluster.clock()
        leaving = [pod.grace_seconds for pod in present if pod.terminating]
        progress = self.is_open, len(seats), len(self.passed), len(present), len(leaving)
        if progress != self._progress:
            provisions = any(is_opaque(s.pod_info) for s in seats if s.pod_info.pod.uid in self.passed)
            patience = min(max(leaving), _MAX_GRACE_SECONDS) + _LEAVING_SECONDS if leaving else PLAN_SECONDS
            self._progress, self._deadline = progress, now + max(patience, provisions * _PROVISIONING_SECONDS)
        return now > self._deadline

    def confirm_victims(self) -> None:
        """Again and again, since kube-scheduler may take long to evict them all."""
        if self.victims:
            self._cluster.chosen_victims.choose(self._first, self.victims)

    def keep_from_urgent_pods(self) -> None:
        """Once a member is on its way, a pod that took the others' room would leave the gang half started."""
        self._cluster.holds.starting.update(self._seats)

    def extend(self) -> None:
        self._progress = None

    def release(self) -> None:
        if self.victims:
            self._cluster.chosen_victims.cancel(self._first)
        for uid in self._seats:
            self._cluster.unplan(uid)

    def seat_among(self, member: PodInfo, nodes: Collection[str]) -> str | None:
        """Its own node if that is one of these. Otherwise it swaps with a like member whose node is."""
        if not (own := self._seats.get(uid := member.pod.uid)) or own.node in nodes:
            return own and own.node
        nominated, like = self._cluster.holds.nominated, likeness(member)
        for other in self.seats:
            theirs = other.pod_info.pod.uid
            is_spoken_for = theirs in self.passed or (
                theirs in nominated and nominated[theirs].node == other.node
            )
            if other.node in nodes and not is_spoken_for and likeness(other.pod_info) == like:
                self.move(own._replace(pod_info=other.pod_info))
                self.move(other._replace(pod_info=self._seats[uid].pod_info))
                return other.node
        return None

    def move(self, seat: Placement) -> None:
        self._seats[seat.pod_info.pod.uid] = seat
        self._cluster.plan(seat.pod)

    def next_victims(self, member: PodInfo, is_candidate: Callable[[str], bool]) -> list[Pod]:
        """Those of one node, for kube-scheduler to evict in this member's name."""
        living = [pod for pod in self.living_victims if is_candidate(pod.node)]
        # Our watch may not show yet that those of an earlier reply are going.
        nodes = {pod.node for pod in living}
        node = self.seat_among(member, nodes - self._named) or self.seat_among(member, nodes)
        self._named.add(node or "")
        return [pod for pod in living if pod.node == node]
