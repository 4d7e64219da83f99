"""Keeps the room of a running gang's lost member, until its controller has made a replacement."""

from typing import NamedTuple

from extender.actions.jobs.surroundings import Surroundings
from extender.model.pod.record import Pod

# A Job replaces its first failed pod after 10 s, and its second after 20 s.
VACANCY_SECONDS = 30.0


class _Vacancy(NamedTuple):
    stand_in: Pod
    running: int  # how many members ran before this one was lost
    until: float


class Vacancies:
    """Otherwise any waiting pod gets there first, and the rest of the gang idles until that pod ends."""

    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._cluster = around.engine.cluster
        self._kept: dict[str, _Vacancy] = {}
        self._cluster.on_member_lost = self._keep

    def round(self) -> None:
        cluster, now = self._cluster, self._cluster.clock()
        jobs = {each.stand_in.job for each in self._kept.values()}
        running = {job: cluster.jobs[job].running for job in jobs}
        for uid, each in list(self._kept.items()):
            if now >= each.until or not 0 < running[each.stand_in.job] < each.running:
                del self._kept[uid]
                cluster.unplan(uid)

    def _keep(self, lost: Pod) -> None:
        around, cluster = self._around, self._cluster
        is_ours = around.is_ready and around.engine.policy.gangs.enabled and around.waiting.is_ours(lost)
        if not (is_ours and (running := cluster.jobs[lost.job].running)):
            return
        # If it was evicted for another pod, its room is that pod's.
        if not any(
            each.node == lost.node and each.priority > lost.priority for each in cluster.holds.reserved()
        ):
            stand_in = lost.replacement(lost.uid)
            self._kept[stand_in.uid] = _Vacancy(stand_in, running + 1, cluster.clock() + VACANCY_SECONDS)
            cluster.plan(stand_in)
