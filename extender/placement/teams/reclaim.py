"""Takes back a team's guarantee from teams that are above theirs. It returns a plan and changes nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from extender.model.jobs import JobKey
from extender.model.pod.demand import Amounts
from extender.model.pod.info import PodInfo
from extender.model.pod.record import SYSTEM_CRITICAL, Pod
from extender.placement import rules
from extender.placement.admission.phase import admit
from extender.placement.cycle import Cycle
from extender.placement.decision import Placement
from extender.placement.engine import Engine
from extender.placement.preemption.gang_victims import GangVictims
from extender.placement.preemption.safeguards import budgets_forbid, is_spared
from extender.placement.preemption.victim_policy import VictimPolicy, cards_of_pod
from extender.placement.room_search import RoomSearch
from extender.placement.seats import Seat, seats_on
from extender.placement.steps import Steps
from extender.placement.teams.borrowing import Borrowers
from extender.placement.teams.guarantees import within_guarantee
from extender.placement.teams.whole_jobs import Entitlement

# Nodes are looked at in the order of their cheapest victim, so later ones seldom win.
_ENOUGH_SEATS = 200


def _entitled_quorum(engine: Engine, members: Sequence[PodInfo]) -> int:
    """How many of a job's members have to start, if its team may reclaim for them. Otherwise 0."""
    if not (teams := engine.teams) or not all(each.may_preempt for each in members):
        return 0
    needed, obstacle, _ = admit(engine, members)
    return needed if not obstacle and Entitlement(engine, teams).covers(members, needed) else 0


def reclaim(
    engine: Engine, members: Sequence[PodInfo], may_evict: Callable[[Pod], bool] = lambda pod: True
) -> Steps[list[Placement]]:
    """Placements with their victims. Empty if the job is not entitled, fits already, or would not fit."""
    if not ((teams := engine.teams) and (quorum := _entitled_quorum(engine, members))):
        return []
    cluster, anywhere = engine.cluster, Cycle(engine)  # by every rule: nobody is evicted on a guess
    borrowers = Borrowers(cluster, teams, teams.team_of(members[0].pod))
    if not (borrowers.exist() or cluster.assumed.pods.terminating()):
        return []
    may_fit = anywhere.most_that_fit(members) >= quorum
    if may_fit and (yield from anywhere.plan(members, quorum, may_preempt=False)).placements:
        return []
    cycle, uids = Cycle(engine, (*rules.ALL, within_guarantee)), {each.pod.uid for each in members}
    # Whatever their priority: others may have been evicted for them.
    promised = [
        p for p in (*cluster.holds.nominated.values(), *cluster.holds.reserved()) if p.uid not in uids
    ]
    hosts = partial(cycle.hosts, ahead=promised)

    def place_on(member: PodInfo, node: str) -> Placement | None:
        return cycle.place_on(member, node, promised)

    def may_go(pod: Pod) -> bool:
        is_safe = is_spared(engine, pod) or budgets_forbid(cluster, pod) or teams.is_left_to_kueue(pod)
        return pod.terminating or (not is_safe and may_evict(pod))

    with cluster.as_if_released():
        for takes_indivisible in (False, True):
            borrowers.takes_indivisible = takes_indivisible
            victims = _BorrowedGpus(engine, hosts, promised, may_go, True, quorum == len(members), borrowers)
            search = RoomSearch(
                cluster, place_on, victims.seats_for, victims.all_on, True, borrowers.can_do_without
            )
            found = yield from search.run(cycle.orders(members), quorum)
            if (
                not found and victims.stopped_early
            ):  # those nodes may all be of a team that borrowed too little
                victims.is_hasty = False
                found = yield from search.run(cycle.orders(members), quorum)
            if any(each.victims for each in found):
                return found
    return []


def against_any_priority(placement: Placement) -> Placement:
    """As its room is to be reserved. A borrower could otherwise take it straight back."""
    pod_info = placement.pod_info
    pod = replace(pod_info.pod, priority=max(pod_info.pod.priority, SYSTEM_CRITICAL - 1))
    return placement._replace(pod_info=replace(pod_info, pod=pod))


@dataclass
class _BorrowedGpus(GangVictims):
    """The lowest priority, then the fewest jobs, then the least work lost. Each bare pod is a job."""

    borrowers: Borrowers
    is_hasty: bool = True
    stopped_early: bool = False
    _work: dict[JobKey, float] = field(default_factory=dict)

    def _seats_among(
        self, member: PodInfo, nodes: list[str], demand: Amounts, wanted: int
    ) -> Steps[list[Seat]]:
        ranked, seats = [], list[Seat]()
        for node in nodes:
            pods = self.engine.cluster.assumed.pods_on(self.engine.cluster.nodes.slot_of(node))
            ranked.append((min(map(self._cost_at_least, pods), default=()), node))
            if (yield):
                break
        for _, node in sorted(ranked):
            if self.is_hasty and len(seats) >= max(_ENOUGH_SEATS, 4 * wanted):
                self.stopped_early = True
                break
            seats += min(
                self._ways(member, node, demand, wanted), key=lambda each: (not each, self._harm(each[:1]))
            )
            if (yield):
                break
        return seats

    def _cost_at_least(self, pod: Pod) -> tuple[float, ...]:
        if pod.terminating:
            return ()
        may_count = pod.gpu_request and self.borrowers.teams.team_of(pod) not in (None, self.borrowers.taker)
        return (pod.priority, -pod.since) if may_count else (SYSTEM_CRITICAL,)

    def _ways(self, member: PodInfo, node: str, demand: Amounts, wanted: int) -> Iterator[list[Seat]]:
        """With the pods that have done least going first, and with the largest, of which fewer have to go."""
        cluster, (leaving, living) = self.engine.cluster, self._leaving_and_living(member, node)
        largest_first = sorted(living, key=lambda pod: (pod.priority, -cards_of_pod(pod)))
        by_size_alone = sorted(living, key=lambda pod: -cards_of_pod(pod))
        orders = dict.fromkeys(
            tuple(self.borrowers.affordable(each)) for each in (living, largest_first, by_size_alone)
        )
        for order in orders:
            with cluster.what_if(beside=[pod for pod in self.promised if pod.node == node]):
                seats = list(
                    islice(seats_on(cluster, node, demand, [*leaving, *order], self._may_go), wanted)
                )
            yield seats

    def _in_order(self, member: PodInfo, node: str) -> list[Pod]:
        leaving, living = self._leaving_and_living(member, node)
        return [*leaving, *self.borrowers.affordable(living)]

    def _leaving_and_living(self, member: PodInfo, node: str) -> tuple[list[Pod], list[Pod]]:
        pods = self._policy(member).candidates(self.engine.cluster.nodes.slot_of(node))
        living = [pod for pod in pods if not pod.terminating and self.borrowers.has_borrowed(pod)]
        living.sort(key=lambda pod: (pod.priority, self._loss_of(self._job_of(pod))))
        return [pod for pod in pods if pod.terminating], living

    def _policy(self, member: PodInfo) -> VictimPolicy:
        return VictimPolicy(self.engine.cluster, SYSTEM_CRITICAL, self._may_go)

    def _job_of(self, victim: Pod) -> JobKey:
        return victim.job or (victim.namespace, victim.uid)

    def _loss_of(self, job: JobKey) -> float:
        """The GPU-seconds that it has run."""
        if job not in self._work:
            cluster = self.engine.cluster
            pods = cluster.jobs[job].placed or filter(None, [cluster.pods.get(job[1])])
            self._work[job] = sum(
                sum(self.borrowers.teams.charges(pod).values()) * max(cluster.wall_clock() - pod.since, 1)
                for pod in pods
            )
        return self._work[job]

    def _harm(self, seats: Sequence[Seat]) -> tuple[int, int, int, float]:
        jobs = {self._job_of(pod) for seat in seats for pod in seat.gone if not pod.terminating}
        return *super()._harm(seats)[:3], sum(map(self._loss_of, jobs))
