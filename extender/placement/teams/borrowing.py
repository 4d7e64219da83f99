"""How much can be taken from other teams without pushing them below their guarantees.

A gang is of no use without any one of its members, even one with no GPU. So with one victim, its team loses
all of that gang's GPUs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from extender.cluster.state import Cluster
from extender.cluster.teams.membership import Quota
from extender.cluster.teams.usage import TeamUsage
from extender.model.jobs import JobKey
from extender.model.pod.record import Pod

_MAX_SIZES = 8  # whole cards come in no more sizes than that, but shares do


@dataclass
class Borrowers:
    """For one search for victims."""

    cluster: Cluster
    teams: TeamUsage
    taker: Pod  # its own team's pods are not guarded against it
    # A pod or gang that is borrowed only in part may go too, one for each quota.
    takes_indivisible: bool = False
    _charges: dict[Pod, dict[Quota, int]] = field(default_factory=dict)

    def exist(self) -> bool:
        own = self.teams.team_of(self.taker)
        others = (quotas for team, quotas in self.teams.membership.quotas.items() if team != own)
        return any(self.teams.staying(q) > q.guaranteed for quotas in others for q in quotas)

    def has_borrowed(self, pod: Pod) -> bool:
        """Whether it has GPUs of a model of which another team has more than its guarantee."""
        return any(self.teams.staying(quota) > quota.guaranteed for quota in self.charges(pod))

    def charges(self, pod: Pod) -> dict[Quota, int]:
        """Empty unless it is another team's, and is not terminating."""
        if pod not in self._charges:
            is_ours = self.teams.team_of(pod) == self.teams.team_of(self.taker)
            has_gpus = (pod.gpu_request or pod.resource_claims) and not pod.terminating
            self._charges[pod] = self.teams.charges(pod) if has_gpus and not is_ours else {}
        return self._charges[pod]

    def choices(self, pods: Sequence[Pod]) -> list[list[Pod]]:
        """Several sets of these running pods, each of which could go together.

        The first takes them in the order given. The others take the largest first, from each size down,
        since a large pod can leave too little of what was borrowed for any other.
        """
        sets = [self.affordable(pods)]
        if len(sets[0]) < len(pods):
            sizes = {pod: sum(self.charges(pod).values()) for pod in pods}
            by_size = sorted(pods, key=lambda pod: -sizes[pod])
            for most in sorted(set(sizes.values()), reverse=True)[:_MAX_SIZES]:
                sets.append(self.affordable(pod for pod in by_size if sizes[pod] <= most))
        return list(map(list, dict.fromkeys(map(tuple, sets))))

    def affordable(self, pods: Iterable[Pod]) -> list[Pod]:
        """Of running pods, in this order, each that could go together with those before it."""
        doomed = self.cluster.chosen_victims.for_others(self.taker)
        chosen, lost, largest, units = [], self._about_to_go(doomed), Counter[Quota](), set[JobKey]()
        for pod in pods:
            if pod.gang_or_self not in units and (loss := self._loss([pod], doomed)):
                if not all(self._allows(q, lost[q] + n, max(largest[q], n)) for q, n in loss.items()):
                    continue
                units.add(pod.gang_or_self)
                lost, largest = lost + loss, largest | loss
            chosen.append(pod)
        return chosen

    def can_do_without(self, gone: Iterable[Pod]) -> bool:
        """For victims that an open what-if has removed."""
        doomed = self.cluster.chosen_victims.for_others(self.taker)
        units: dict[JobKey, list[Pod]] = defaultdict(list)
        lost, largest = self._about_to_go(doomed), Counter[Quota]()
        for pod in gone:
            if pod.uid not in doomed:
                units[pod.gang_or_self].append(pod)
                lost.subtract(self.charges(pod))  # the team's usage is without it already
        for pods in units.values():
            lost.update(loss := self._loss(pods, doomed))
            largest |= loss
        return all(self._allows(quota, lost[quota], size) for quota, size in largest.items())

    def _allows(self, quota: Quota, lost: int, largest: int) -> bool:
        left = self.teams.staying(quota) - quota.guaranteed - lost
        return not quota.guaranteed or left >= 0 or (self.takes_indivisible and left + largest > 0)

    def _about_to_go(self, doomed: dict[str, Pod]) -> Counter[Quota]:
        return self._total(pod for pod in doomed.values() if self.cluster.placed(pod.uid))

    def _loss(self, victims: Sequence[Pod], doomed: dict[str, Pod]) -> Counter[Quota]:
        """Of one pod, or of members of one gang."""
        if not (living := [pod for pod in victims if not pod.terminating and pod.uid not in doomed]):
            return Counter()
        fellows = self.cluster.jobs[living[0].job if living[0].in_gang else None].placed
        return self._total({pod.uid: pod for pod in (*fellows, *living) if pod.uid not in doomed}.values())

    def _total(self, pods: Iterable[Pod]) -> Counter[Quota]:
        total: Counter[Quota] = Counter()
        for pod in pods:
            for quota, amount in self.charges(pod).items():
                total[quota] += amount
        return total
