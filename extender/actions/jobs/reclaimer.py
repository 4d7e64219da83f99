"""`--evict-for teams`: evicts borrowers for the jobs that wait within their team's guarantee.

It serves one job at a time, so that each plan sees what the last one has freed. For a job that it can serve,
no scheduler preempts by priority: the team's own pods would die where a borrower's should.
"""

import logging
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial

from extender.actions.jobs.job_evictor import JobEvictor
from extender.actions.jobs.preemptions import Preemptions
from extender.actions.jobs.surroundings import Surroundings
from extender.actions.pacing import in_slices
from extender.actions.preemption.preemptor import Cause
from extender.cluster.teams.usage import TeamUsage
from extender.model.gpu.parts import gpus_text
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.model.policy import Policy
from extender.placement.decision import Placement
from extender.placement.queueing.line import WaitingJob
from extender.placement.seats import still_fit
from extender.placement.steps import Steps
from extender.placement.teams.reclaim import RECLAIM_PRIORITY, against_any_priority, reclaim
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)


class Reclaimer:
    def __init__(self, around: Surroundings, evictor: JobEvictor) -> None:
        self._around = around
        self._engine = around.engine
        self._cluster = around.engine.cluster
        self._evictor = evictor
        self._preemptions = Preemptions(around, evictor, around.waiting.is_ours)

    def serves(self, members: Sequence[PodInfo]) -> Steps[bool]:
        """Whether we have reclaimed room for them, or can."""
        holds, job = self._cluster.holds, WaitingJob(list(members))
        if not self._engine.policy.teams or self._evictor.only_logs or self._around.cache.stale:
            return False
        if any(holds.nodes_reserved_for(m.pod.uid) for m in members if m.pod.uid not in holds.planned):
            return True
        # kube-scheduler can ask about a pod before our watch shows it.
        may_reclaim = job.first.pod.uid not in self._cluster.pods or self._may_reclaim_for(job)
        return may_reclaim and bool((yield from reclaim(self._engine, members, self._evictor.may_evict)))

    async def round(self) -> None:
        if not self._preemptions.is_time_to_plan():
            return
        in_vain = set[Hashable]()
        await self._release_lost_room()
        while self._around.is_ready and (teams := self._engine.teams):
            is_wanted = partial(self._has_policy, self._engine.policy)
            if not (found := await in_slices(self._cluster, self._next_plan(teams, in_vain))):
                break
            if not await self._carry_out(teams, found, is_wanted):
                break

    async def _release_lost_room(self) -> None:
        """As when another scheduler's pod has taken part of it. The job can then reclaim again at once."""
        cluster = self._cluster
        reclaimed = [pod for pod in cluster.holds.reserved() if pod.priority == RECLAIM_PRIORITY]
        await self._evictor.release(list(filter(self._is_switched_off_for, reclaimed)))
        leaving = cluster.assumed.pods.terminating() if reclaimed else []
        for node in {pod.node for pod in reclaimed}:
            on_node = [pod for pod in reclaimed if pod.node == node]
            if on_node and not still_fit(cluster, on_node, leaving):
                lost = [pod for pod in reclaimed if pod.gang_or_self == on_node[-1].gang_or_self]
                reclaimed = [pod for pod in reclaimed if pod not in lost]
                await self._evictor.release(lost)

    def _is_switched_off_for(self, pod: Pod) -> bool:
        policy, is_built_in = self._engine.policy, self._around.waiting.is_built_in(pod.scheduler)
        return not (policy.teams and (policy.enforcement == "active" or is_built_in))

    def _has_policy(self, policy: Policy) -> bool:
        return self._engine.policy is policy

    def _next_plan(self, teams: TeamUsage, in_vain: set[Hashable]) -> Steps[list[Placement]]:
        """One for which `begin` has reserved the room."""
        yield from teams.catch_up()

        @cache
        def is_below_a_guarantee(team: str | None) -> bool:
            return bool(team) and any(
                teams.used(q) < q.guaranteed for q in teams.membership.quotas[team or ""]
            )

        def may_be_entitled(pod: Pod) -> bool:
            return is_below_a_guarantee(teams.team_of(pod)) and self._around.waiting.is_ours(pod)

        for job in (yield from self._around.waiting.line(may_be_entitled)):
            first = job.first
            kind = first.kind, first.pod.workload, first.gang and job.owner, first.spread_rules and first
            if kind not in in_vain and self._may_reclaim_for(job):
                with contained(log, "cannot reclaim for a job", first.pod):
                    found = yield from reclaim(self._engine, job.members, self._evictor.may_evict)
                    found = list(map(against_any_priority, found))
                    if found and self._preemptions.begin(found):
                        return found
                in_vain.add(kind)
            yield
        return []

    def _may_reclaim_for(self, job: WaitingJob) -> bool:
        holds = self._cluster.holds
        return self._evictor.can_prove(job.members) and all(
            self._preemptions.may_have_one(each.pod) and not holds.nodes_reserved_for(each.pod.uid)
            for each in job.members
        )

    async def _carry_out(
        self, teams: TeamUsage, found: list[Placement], is_wanted: Callable[[], bool]
    ) -> bool:
        cause = Cause("teams", "Reclaimed", partial(_why, teams))
        living = [teams.team_of(v) for each in found for v in each.victims if not v.terminating]
        are_going = await self._preemptions.see_through(found, "its team's guarantee", cause, is_wanted)
        for team in living if are_going else ():
            self._around.metrics.team_reclaimed.labels(team).inc()
        return are_going


def _why(teams: TeamUsage, victim: Pod, claimant: Pod) -> str:
    """The pod is named by UID alone, since the victim's owner may not be allowed to see its namespace."""
    below = (f"its guarantee of {q.text_of(q.guaranteed)}" for q in teams.charges(claimant))
    above = (
        f"team {q.team} had {q.text_of(teams.staying(q))}, with {gpus_text(q.guaranteed)} guaranteed"
        for q in teams.charges(victim)
    )
    return (
        f"Reclaimed by team {teams.team_of(claimant)}, which was below {next(below, 'its guarantee')}, "
        f"for pod {claimant.uid} on node {victim.node}: {next(above, 'this pod had borrowed its GPUs')}"
    )
