"""Chooses the room to hold for the large jobs that have waited longest. It evicts nobody."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from functools import partial
from itertools import repeat
from typing import TypeAlias

from extender.cluster.arrays import Mask, grown
from extender.model.dra.needs import cards_shared_by
from extender.model.jobs import JobKey
from extender.model.node_annotations.held_room import HeldRoom
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod, real_demand
from extender.placement import rules
from extender.placement.admission.phase import admit
from extender.placement.cycle import Cycle
from extender.placement.decision import Placement
from extender.placement.engine import Engine
from extender.placement.filters.unevaluated import evaluated
from extender.placement.queueing.endings import Endings
from extender.placement.queueing.held_shares import HeldShares
from extender.placement.queueing.line import WaitingJob
from extender.placement.queueing.turns import guaranteed_jobs
from extender.placement.room_search import RoomSearch
from extender.placement.rule import Reads, Rule
from extender.placement.seats import Seat, by_domain
from extender.placement.steps import Steps
from extender.placement.teams.guarantees import guaranteed_on

MAX_HOLDERS = 64  # each costs a search on every change, and a write to each of its nodes
# A hold that keeps moving drains no node. So it stays on a node for at least this long, and for this part
# of the time that it had lasted before, which in the end outlasts pods of any length.
_MIN_STAY_SECONDS = 600.0
_STAY_FRACTION = 0.1
# A job whose room has been free for this long is kept from it by something that we cannot see.
UNUSED_SECONDS = 60.0
_UNUSED_REST_SECONDS = 1800.0

_ByNode: TypeAlias = dict[str, HeldRoom]
_Guard: TypeAlias = Callable[[Pod], AbstractContextManager[object]]


class Holder:
    def __init__(
        self, engine: Engine, applied: tuple[Rule, ...] = rules.ALL, guard: _Guard = nullcontext
    ) -> None:
        """`guard` surrounds the search for one job, so that a server can carry on with the others."""
        self._guard = guard
        self._engine = engine
        self._cluster = engine.cluster
        # Who holds what is being decided here, so the rule that enforces it is left out.
        self._cycle = Cycle(
            engine, tuple(evaluated(each) for each in applied if not each.reads & Reads.HELD_ROOM)
        )
        self._rests_until: dict[JobKey, float] = {}
        self._free_since: dict[JobKey, float] = {}

    def rest(self, owner: JobKey, seconds: float = _UNUSED_REST_SECONDS) -> None:
        """The job holds nothing for so long."""
        self._rests_until[owner] = self._cluster.wall_clock() + seconds

    def may_hold_at(self, job: WaitingJob) -> float:
        """By the wall clock; infinite if it never may."""
        first, policy = job.first, self._engine.policy
        is_left_alone = (
            first.pinned_by_kueue or first.in_native_group or (first.gang and not policy.gangs.enabled)
        )
        if not job.is_large or is_left_alone:
            return math.inf
        return max(job.since + policy.queueing.hold_after, self._rests_until.get(job.owner, 0))

    def choose(self, line: Sequence[WaitingJob], only_blocked: bool = False) -> Steps[_ByNode]:
        """The room that should be held from now on. It starts from what is held at present.

        A job that could start now keeps its room until it has, unless `only_blocked`.
        """
        endings = Endings(self._cluster)
        self._rests_until = {owner: end for owner, end in self._rests_until.items() if end > endings.now}
        before = self._held_before(endings.now)
        chosen: _ByNode = {}
        shares, searches, free_since = HeldShares(self._engine), _Searches(self._cycle, endings), {}
        holders: set[WaitingJob] = set()
        due = [job for job in line if self.may_hold_at(job) <= endings.now]
        first = yield from guaranteed_jobs(self._engine, due)
        # One that finds no room within its guarantee gets a second turn, as any other job.
        for job, guaranteed in [*zip(first, repeat(True)), *zip(due, repeat(False))]:
            if len(holders) == MAX_HOLDERS or job in holders or self.may_hold_at(job) > endings.now:
                continue
            yield
            own = before.get(job.owner, {})
            if (open_nodes := shares.open_to(job)) is None:
                continue
            if self._is_being_served(job):
                records = {node: each for node, each in own.items() if node not in chosen}
            else:
                found: list[Placement] = []
                with self._guard(job.first.pod):
                    found = yield from searches.soonest(job, open_nodes, own, guaranteed)
                if found and not any(each.victims for each in found):
                    free_since[job.owner] = self._free_since.get(job.owner, endings.now)
                    if only_blocked or endings.now - free_since[job.owner] >= UNUSED_SECONDS:
                        self.rest(job.owner)
                        continue
                records = self._records(job, found, own, endings, guaranteed)
            for node, record in records.items():
                shares.add(node, record)
            chosen |= records
            holders |= {job} if records else set()
        self._free_since = free_since
        return chosen

    def _held_before(self, now: float) -> dict[JobKey, _ByNode]:
        """A job whose hold has expired rests for as long as a hold may last."""
        holds, by_owner = self._cluster.holds, defaultdict[JobKey, _ByNode](dict)
        for record in (holds.holding or {}).values():
            if not record.holds_at(now):
                self.rest(record.owner, self._engine.policy.queueing.hold_for)
        for node, record in holds.held().items():
            by_owner[record.owner][node] = record
        return by_owner

    def _is_being_served(self, job: WaitingJob) -> bool:
        holds, uids = self._cluster.holds, (each.pod.uid for each in job.members)
        return any(
            uid in holds.nominated or uid in holds.assumed or holds.nodes_reserved_for(uid) for uid in uids
        )

    def _records(
        self, job: WaitingJob, found: list[Placement], own: _ByNode, endings: Endings, guaranteed: bool
    ) -> _ByNode:
        now = _moment(endings.now)
        began = min((each.began for each in own.values()), default=now)
        ends = [endings.declared_end(pod) or math.inf for each in found for pod in each.victims]
        start = max(ends, default=0)
        is_known = endings.now < start < math.inf
        # Deadlines bound the wait, and meanwhile backfill can use the room.
        expires = max(
            began.timestamp() + self._engine.policy.queueing.hold_for,
            start + _MIN_STAY_SECONDS if is_known else 0,
        )
        on_node: dict[str, list[Placement]] = defaultdict(list)
        for placement in found:
            on_node[placement.node].append(placement)
        return {
            node: HeldRoom(
                namespace=job.owner[0],
                job=job.owner[1],
                uids=_uids(placements, own.get(node), job),
                requests=_requests(placements),
                priority=job.first.pod.priority,
                queued=_moment(job.place(self._cluster)[1]),
                began=began,
                picked=own[node].picked if node in own else now,
                start=_moment(start) if is_known else None,
                expires=_moment(expires),
                guaranteed=guaranteed,
            )
            for node, placements in on_node.items()
        }


class _Searches:
    """Those of one round. Alike jobs share their seats, which take a look at every running pod to find."""

    def __init__(self, cycle: Cycle, endings: Endings) -> None:
        self._cycle = cycle
        self._cluster = cycle.engine.cluster
        self._endings = endings
        self._seats: dict[object, list[Seat]] = {}

    def soonest(
        self, job: WaitingJob, open_nodes: Mask, own: _ByNode, guaranteed: bool
    ) -> Steps[list[Placement]]:
        needed, obstacle, _ = admit(self._cycle.engine, job.members)
        if obstacle:
            return []
        if guaranteed:
            state = self._cycle.engine.state(max(job.members, key=lambda each: sum(each.gpus.values())))
            within = self._cluster.nodes.mask_of(state.slots[guaranteed_on(state)])
            open_nodes = grown(open_nodes, len(within)) & within
        place_on = partial(self._cycle.place_on, ahead=self._cycle.ahead_of(job.members))
        seats_for = partial(self._seats_for, job, open_nodes, own)
        search = RoomSearch(self._cluster, place_on, seats_for, lambda _, node: self._endings.on(node))
        with self._cluster.as_if_released():
            return (yield from search.run(self._cycle.orders(job.members), needed))

    def _seats_for(
        self, job: WaitingJob, open_nodes: Mask, own: _ByNode, alike: list[PodInfo], wanted: int
    ) -> Steps[list[Seat]]:
        cluster, member = self._cluster, alike[0]
        # After a job's first template, its own members take room too.
        is_plain = len(alike) == len(job.members) and not member.pod.footprint.claims
        teams = self._cycle.engine.teams
        quotas = teams and teams.quotas_binding(member.pod)
        if (key := (member.template, quotas, wanted, is_plain or member)) not in self._seats:
            hosts = self._cycle.hosts(alike, self._cycle.ahead_of(alike))
            self._seats[key] = yield from self._endings.seats(self._cycle.engine.state(member), hosts, wanted)
        is_open, wait = grown(open_nodes, cluster.nodes.capacity), partial(self._wait, own)
        seats = sorted((s for s in self._seats[key] if is_open[cluster.nodes.slot_of(s.node)]), key=wait)
        for label in member.annotations.together:
            if domains := by_domain(cluster, seats, label, wanted):
                return min(domains, key=lambda each: wait(each[wanted - 1])) + seats
        return seats

    def _wait(self, own: _ByNode, seat: Seat) -> tuple[float, bool, bool, int]:
        seconds, held = self._endings.wait_for(seat.gone), own.get(seat.node)
        if held and any(self._endings.declared_end(pod) is None for pod in seat.gone):
            stay = max(_MIN_STAY_SECONDS, _STAY_FRACTION * (held.picked - held.began).total_seconds())
            if self._endings.now < held.picked.timestamp() + stay:
                seconds = 0
        return seconds, bool(seat.gone), not held, len(seat.gone)


def _requests(placements: list[Placement]) -> Counter[str]:
    shared = cards_shared_by(each.pod_info.need for each in placements)
    return sum((Counter(real_demand(each.pod_info.pod)) for each in placements), shared)


def _uids(placements: list[Placement], earlier: HeldRoom | None, job: WaitingJob) -> tuple[str, ...]:
    """Alike members could swap, and each change to a record is a write. So it keeps those that it had."""
    waiting = {each.pod.uid for each in job.members}
    if earlier and len(earlier.uids) == len(placements) and waiting.issuperset(earlier.uids):
        return earlier.uids
    return tuple(each.pod_info.pod.uid for each in placements)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
