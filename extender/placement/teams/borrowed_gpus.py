"""Which seats to reclaim: the lowest priority, then the fewest jobs, then the least work lost."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from extender.model.jobs import JobKey
from extender.model.pod.demand import Amounts
from extender.model.pod.info import PodInfo
from extender.model.pod.record import SYSTEM_CRITICAL, Pod
from extender.placement.preemption.gang_victims import GangVictims
from extender.placement.preemption.victim_policy import VictimPolicy, cards_of_pod
from extender.placement.seats import Seat, seats_on
from extender.placement.steps import Steps
from extender.placement.teams.borrowing import Borrowers

# Nodes are looked at in the order of their cheapest victim, so later ones seldom win.
_ENOUGH_SEATS = 200
_ENOUGH_SHARED_NODES = 40  # each costs several checks for every card


@dataclass
class BorrowedGpus(GangVictims):
    """A pod that is in no job counts as a job of its own."""

    borrowers: Borrowers
    fits: Callable[[PodInfo, str], object]  # by every rule, on the cluster as it stands
    is_hasty: bool = True
    stopped_early: bool = False
    _work: dict[JobKey, float] = field(default_factory=dict)

    def _seats_among(
        self, member: PodInfo, nodes: list[str], demand: Amounts, wanted: int
    ) -> Steps[list[Seat]]:
        cluster, ranked, seats, shared = self.engine.cluster, [], list[Seat](), 0
        for node in nodes:
            pods = cluster.assumed.pods_on(cluster.nodes.slot_of(node))
            ranked.append((min(map(self._cost_at_least, pods), default=()), node))
            if (yield):
                break
        for _, node in sorted(ranked):
            has_enough = len(seats) >= _ENOUGH_SEATS or shared >= _ENOUGH_SHARED_NODES
            if self.is_hasty and has_enough and len(seats) >= 4 * wanted:
                self.stopped_early = True
                break
            ways = self._ways(member, node, demand, wanted)
            seats += min(ways, key=lambda each: (not each, self._harm(each[:1])))
            shared += bool(cluster.nodes.cards.shared[cluster.nodes.slot_of(node)])
            if (yield):
                break
        return seats

    def _cost_at_least(self, pod: Pod) -> tuple[float, ...]:
        if pod.terminating:
            return ()
        teams = self.borrowers.teams
        may_count = pod.gpu_request and teams.team_of(pod) not in (None, teams.team_of(self.borrowers.taker))
        return (pod.priority, -pod.since) if may_count else (SYSTEM_CRITICAL,)

    def _ways(self, member: PodInfo, node: str, demand: Amounts, wanted: int) -> Iterator[list[Seat]]:
        """With the pods that have done least going first, and with the largest, of which fewer have to go."""
        cluster, (leaving, living) = self.engine.cluster, self._leaving_and_living(member, node)
        largest_first = sorted(living, key=lambda pod: (pod.priority, -cards_of_pod(pod)))
        choices = *self.borrowers.choices(living), self.borrowers.affordable(largest_first)
        seats: list[Seat] = []
        for order in dict.fromkeys(map(tuple, choices)):
            with cluster.what_if(beside=[pod for pod in self.promised if pod.node == node]):
                seats = list(
                    islice(seats_on(cluster, node, demand, [*leaving, *order], self._may_go), wanted)
                )
            yield seats
        if cluster.nodes.cards.shared[cluster.nodes.slot_of(node)]:
            yield from ([seat, *seats] for seat in self._on_one_card(member, node, leaving, living))

    def _on_one_card(
        self, member: PodInfo, node: str, leaving: list[Pod], living: list[Pod]
    ) -> Iterator[Seat]:
        """Amounts do not tell which shared card a pod is on, so each card is tried by the rules."""

        def is_enough(on_card: list[Pod], count: int) -> bool:
            with self.engine.cluster.what_if(without=[pod.uid for pod in (*leaving, *on_card[:count])]):
                return bool(self.fits(member, node))

        cards = {pod: {use.card for use in pod.shares.uses} for pod in living if pod.shares}
        for card in sorted(set().union(*cards.values())):
            on_card = self.borrowers.affordable(pod for pod, used in cards.items() if card in used)
            count = bisect_left(range(len(on_card) + 1), True, key=partial(is_enough, on_card))
            if count <= len(on_card):
                yield Seat(node, (*leaving, *on_card[:count]))

    def _in_order(self, member: PodInfo, node: str) -> list[Pod]:
        leaving, living = self._leaving_and_living(member, node)
        return [*leaving, *self.borrowers.affordable(living)]

    def _leaving_and_living(self, member: PodInfo, node: str) -> tuple[list[Pod], list[Pod]]:
        pods = self._policy(member).candidates(self.engine.cluster.nodes.slot_of(node))
        living = list(filter(self.borrowers.has_borrowed, pods))
        living.sort(key=lambda pod: (pod.priority, self._loss_of(self._job_of(pod))))
        return [pod for pod in pods if pod.terminating], living

    def _policy(self, member: PodInfo) -> VictimPolicy:
        return VictimPolicy(self.engine.cluster, SYSTEM_CRITICAL, self._may_go)

    def _job_of(self, victim: Pod) -> JobKey:
        return victim.job or victim.gang_or_self

    def _loss_of(self, job: JobKey) -> float:
        """The GPU-seconds that it has run."""
        if job not in self._work:
            cluster, now = self.engine.cluster, self.engine.cluster.wall_clock()
            pods = cluster.jobs[job].placed or filter(None, [cluster.pods.get(job[1])])
            self._work[job] = sum(
                sum(self.borrowers.charges(p).values()) * max(now - p.since, 1) for p in pods
            )
        return self._work[job]

    def _harm(self, seats: Sequence[Seat]) -> tuple[int, int, int, float]:
        jobs = {self._job_of(pod) for seat in seats for pod in seat.gone if not pod.terminating}
        return *super()._harm(seats)[:3], sum(map(self._loss_of, jobs))
