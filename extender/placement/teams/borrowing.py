"""How much can be taken from other teams without pushing them below their guarantees.

A gang is of no use without any one of its members. So with one victim, its team loses all its GPUs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from extender.cluster.state import Cluster
from extender.cluster.teams.membership import Quota
from extender.cluster.teams.usage import TeamUsage
from extender.model.jobs import JobKey
from extender.model.pod.record import Pod


@dataclass
class Borrowers:
    cluster: Cluster
    teams: TeamUsage
    taker: str | None  # the team that evicts, which may do as it likes with its own pods
    # A pod or gang that is borrowed only in part may go too, one for each quota.
    takes_indivisible: bool = False

    def borrowed(self, quota: Quota) -> int:
        """Negative for a team below its guarantee."""
        return self.teams.staying(quota) - quota.guaranteed

    def exist(self) -> bool:
        others = (quotas for team, quotas in self.teams.membership.quotas.items() if team != self.taker)
        return any(self.borrowed(quota) > 0 for quotas in others for quota in quotas)

    def has_borrowed(self, pod: Pod) -> bool:
        """Whether it has GPUs of a model of which another team has more than its guarantee."""
        if self.teams.team_of(pod) in (None, self.taker):
            return False
        return any(self.borrowed(quota) > 0 for quota in self.teams.charges(pod))

    def affordable(self, pods: Iterable[Pod]) -> list[Pod]:
        """Of running pods, in this order, each that could go together with those before it."""
        chosen, lost, largest, units = [], Counter[Quota](), Counter[Quota](), set[JobKey]()
        for pod in pods:
            if self._guarded(pod) and (unit := _unit_of(pod)) not in units:
                loss = self._loss([pod])
                if not all(self._allows(q, lost[q] + n, max(largest[q], n)) for q, n in loss.items()):
                    continue
                units.add(unit)
                lost, largest = lost + loss, largest | loss
            chosen.append(pod)
        return chosen

    def can_do_without(self, gone: Iterable[Pod]) -> bool:
        """For victims that an open what-if has removed."""
        units: dict[JobKey, list[Pod]] = defaultdict(list)
        lost, largest = Counter[Quota](), Counter[Quota]()
        for pod in gone:
            if charged := self._guarded(pod):
                units[_unit_of(pod)].append(pod)
                lost.subtract(charged)  # `borrowed` is without it already
        for pods in units.values():
            lost.update(loss := self._loss(pods))
            largest |= loss
        return all(self._allows(quota, lost[quota], size) for quota, size in largest.items())

    def _allows(self, quota: Quota, lost: int, largest: int) -> bool:
        left = self.borrowed(quota) - lost
        return left >= 0 or (self.takes_indivisible and left + largest > 0)

    def _loss(self, victims: Sequence[Pod]) -> Counter[Quota]:
        """Of one pod, or of members of one gang."""
        fellows = self.cluster.jobs[victims[0].job if victims[0].in_gang else None].placed
        loss: Counter[Quota] = Counter()
        for pod in {pod.uid: pod for pod in (*fellows, *victims)}.values():
            loss.update(self._guarded(pod))
        return loss

    def _guarded(self, pod: Pod) -> dict[Quota, int]:
        if pod.terminating or not (pod.gpu_request or pod.resource_claims):
            return {}
        charged = self.teams.charges(pod).items()
        return {quota: n for quota, n in charged if quota.guaranteed and quota.team != self.taker}


def _unit_of(pod: Pod) -> JobKey:
    return (pod.in_gang and pod.job) or (pod.namespace, pod.uid)
