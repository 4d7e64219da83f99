"""Which seats a gang should preempt for: the lowest priorities, and then the fewest jobs broken."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from extender.cluster.arrays import Slots
from extender.model.jobs import JobKey
from extender.model.pod.demand import Amounts
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement.engine import Engine
from extender.placement.preemption.victim_policy import LOWEST_PRIORITY, VictimPolicy, cards_of_pod
from extender.placement.preemption.victims import budget_breakers
from extender.placement.seats import Seat, by_domain, count_seats, counted_demand, seats_on
from extender.placement.steps import Steps

# Choosing one more job to break compares all that are left, so only the most promising take part.
_MAX_JOB_SETS = 1000


@dataclass
class GangVictims:
    """Pods that are terminating count as free room whatever their priority, and cost nothing."""

    engine: Engine
    hosts: Callable[[list[PodInfo]], Slots]
    promised: list[Pod]
    allows: Callable[[Pod], bool]
    keeps_budgets: bool
    needs_all: bool  # so members of another template cannot make up for these

    def all_on(self, member: PodInfo, node: str) -> list[Pod]:
        return [pod for pod in self._in_order(member, node) if self._may_go(pod)]

    def seats_for(self, alike: list[PodInfo], wanted: int) -> Steps[list[Seat]]:
        cluster, member = self.engine.cluster, alike[0]
        state = self.engine.state(member, self.hosts(alike))
        with cluster.what_if(beside=self.promised):
            with cluster.what_if(without=[pod.uid for pod in cluster.assumed.pods.terminating()]):
                most = count_seats(state, self._policy(member).room)
            if not most.any() or (self.needs_all and most.sum() < wanted):
                return []
        nodes = [cluster.nodes.names[slot] for slot in state.slots[most > 0].tolist()]
        seats = yield from self._seats_among(member, nodes, counted_demand(state), wanted)
        best = self._cheapest_first(seats, wanted, member.nominated_node)
        for key in member.annotations.together:
            domains = [
                self._cheapest_first(each, wanted, "") for each in by_domain(cluster, seats, key, wanted)
            ]
            together = min(domains, key=lambda each: self._harm(each[:wanted]), default=None)
            # Keeping together is a wish, and not worth a more important victim or one more job.
            if together and self._harm(together[:wanted])[:3] <= self._harm(best[:wanted])[:3]:
                return together + best
            yield
        return best

    def _seats_among(
        self, member: PodInfo, nodes: list[str], demand: Amounts, wanted: int
    ) -> Steps[list[Seat]]:
        cluster, seats = self.engine.cluster, list[Seat]()
        with cluster.what_if(beside=self.promised):
            for node in nodes:
                seats += islice(
                    seats_on(cluster, node, demand, self._in_order(member, node), self._may_go), wanted
                )
                yield
        return seats

    def _policy(self, member: PodInfo) -> VictimPolicy:
        policy = VictimPolicy.by_priority(self.engine, member.pod, self._may_go)
        return policy if member.may_preempt else policy._replace(below=LOWEST_PRIORITY)

    def _job_of(self, victim: Pod) -> JobKey | None:
        """The job that it would break."""
        return victim.job

    def _loss_of(self, job: JobKey) -> float:
        return len(self.engine.cluster.jobs[job].placed)

    def _in_order(self, member: PodInfo, node: str) -> list[Pod]:
        cluster = self.engine.cluster
        slot = cluster.nodes.slot_of(node)
        living = [pod for pod in self._policy(member).candidates(slot) if not pod.terminating]
        # Of equals, pods in no job go first, and then the largest, so that fewer are needed.
        living.sort(key=lambda pod: (pod.priority, pod.job is not None, -cards_of_pod(pod)))
        if not self.keeps_budgets:
            living.sort(key=lambda pod: bool(budget_breakers(cluster, [pod])))
        return [*(pod for pod in cluster.assumed.pods_on(slot) if pod.terminating), *living]

    def _may_go(self, pod: Pod) -> bool:
        return self.allows(pod) and not (self.keeps_budgets and budget_breakers(self.engine.cluster, [pod]))

    def _harm(self, seats: Sequence[Seat]) -> tuple[int, int, int, float]:
        living = list({pod for seat in seats for pod in seat.gone if not pod.terminating})
        breakers = 0 if self.keeps_budgets else len(budget_breakers(self.engine.cluster, living))
        highest = max((pod.priority for pod in living), default=LOWEST_PRIORITY)
        return breakers, highest, len(set(map(self._job_of, living)) - {None}), len(living)

    def _cheapest_first(self, seats: list[Seat], wanted: int, nominated: str) -> list[Seat]:
        if not seats:
            return []
        harms = [self._harm([seat]) for seat in seats]
        ceiling = sorted(harm[:2] for harm in harms)[:wanted][-1]
        living = [[pod for pod in seat.gone if not pod.terminating] for seat in seats]
        jobs = [frozenset(filter(None, map(self._job_of, each))) for each in living]
        broken = self._fewest_jobs(
            [j for j, harm in zip(jobs, harms, strict=True) if harm[:2] <= ceiling], wanted
        )

        def cost(row: int) -> tuple[object, ...]:
            # A job that is broken anyway loses nothing more with a further pod.
            others = sum(self._job_of(pod) not in broken for pod in living[row])
            first = max(harms[row][:2], ceiling), len(jobs[row] - broken), others
            return *first, harms[row], len(seats[row].gone), seats[row].node != nominated

        return _without_surplus([seats[row] for row in sorted(range(len(seats)), key=cost)], wanted)

    def _fewest_jobs(self, needs: list[frozenset[JobKey]], wanted: int) -> set[JobKey]:
        """Each seat needs some jobs broken. Greedy: most seats per job, and then the smallest jobs."""
        seats: dict[frozenset[JobKey], int] = defaultdict(int)
        broken = set(filter(self._is_broken, frozenset().union(*needs)))
        for jobs in needs:
            seats[jobs - broken] += 1
        sizes = {job: self._loss_of(job) for jobs in seats for job in jobs}

        def cost(jobs: frozenset[JobKey]) -> tuple[float, float]:
            gained = min(seats[jobs], wanted)
            return len(jobs) / gained, sum(map(sizes.__getitem__, jobs)) / gained

        while (wanted := wanted - seats.pop(frozenset(), 0)) > 0 and seats:
            if len(seats) > (most := max(_MAX_JOB_SETS, wanted)):
                seats = {jobs: seats[jobs] for jobs in sorted(seats, key=cost)[:most]}
            broken |= (chosen := min(seats, key=cost))
            for jobs in [each for each in seats if not each.isdisjoint(chosen)]:
                seats[jobs - chosen] = seats.pop(jobs) + seats.get(jobs - chosen, 0)
        return broken

    def _is_broken(self, job: JobKey) -> bool:
        """A gang that has lost a member, as to a preemption that a crash cut short."""
        record = self.engine.cluster.jobs[job]
        return any(pod.in_gang for pod in record.unbound) or any(
            pod.in_gang and pod.terminating for pod in record.placed
        )


def _without_surplus(seats: list[Seat], wanted: int) -> list[Seat]:
    """One victim may free several seats. Those go first, in place of the dearest that they can replace."""
    victims = {pod for seat in seats[:wanted] for pod in seat.gone}
    freed = Counter(seat for seat in seats if victims.issuperset(seat.gone))
    surplus, kept_on = freed.total() - wanted, set[str]()
    for seat, count in reversed(list(freed.items())):
        # A node's dearer seats need the victims of its cheaper ones too.
        if count <= surplus and seat.node not in kept_on and not all(pod.terminating for pod in seat.gone):
            surplus -= freed.pop(seat)
        else:
            kept_on.add(seat.node)
    return sorted(seats, key=lambda seat: seat not in freed)
