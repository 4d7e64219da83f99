"""Puts together everything that acts for waiting jobs, and runs its rounds."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.jobs.announcer import Announcer
from extender.actions.jobs.claim_preemptor import ClaimPreemptor
from extender.actions.jobs.fleet_metrics import FleetMetrics
from extender.actions.jobs.gang_gate import GangGate
from extender.actions.jobs.job_evictor import JobEvictor
from extender.actions.jobs.reclaimer import Reclaimer
from extender.actions.jobs.room_keeper import RoomKeeper
from extender.actions.jobs.surroundings import Surroundings
from extender.actions.jobs.team_metrics import TeamMetrics
from extender.actions.jobs.vacancies import Vacancies
from extender.actions.jobs.wait_metrics import WaitMetrics
from extender.actions.pacing import at_leisure, in_slices, rest_after
from extender.actions.reporter import Reporter, Waiting
from extender.kube.api import ApiError
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.filters.unevaluated import evaluated

log = logging.getLogger(__name__)

_GANG_SECONDS = 0.1  # adds to the start of a gang whose last obstacle only our watch sees go
_HOLD_SECONDS = 0.25
_CLAIM_SECONDS = 0.25
_RECLAIM_SECONDS = 0.25
_REPORT_SECONDS = 1.0
_SURVEY_RESTS = 25  # nothing waits for it, so it gets a hundredth of the time
_MAX_REST_SECONDS = 15.0  # for that; a scrape should find figures no older than the last one


class JobService:
    def __init__(
        self,
        around: Surroundings,
        writer: AnnotationWriter | None = None,
        evictor: JobEvictor | None = None,
    ) -> None:
        # What we cannot evaluate is left to kube-scheduler, whose offers then tell.
        applied = tuple(map(evaluated, rules.ALL))
        self.waiting = around.waiting
        self.reclaimer = None
        if evictor and evictor.for_teams:
            self.reclaimer = Reclaimer(around, evictor)
            self.waiting.follows_small_pods = True
            around.reclaims_for = self.reclaimer.serves
        self.reclaims_for = around.reclaims_for
        self.gangs = GangGate(around, applied, evictor)
        self.room = RoomKeeper(around, self.gangs.planner.for_holding)
        self.gangs.on_expiry = self.room.holder.rest
        self._vacancies = Vacancies(around)
        self.around = around
        self._writer = writer
        self._evictor = evictor
        self.claims = None
        if evictor and evictor.for_claims:
            self.claims = ClaimPreemptor(around, evictor, self.gangs.planner.goes_singly)
            self.waiting.follows_small_pods = True
        self._announcer = Announcer(around, self.gangs.planner.cycle)
        self._metrics = WaitMetrics(around)
        self._team_metrics = TeamMetrics(around)
        self._fleet_metrics = FleetMetrics(around)
        around.engine.cluster.on_preempted = self._count_preemption
        around.engine.cluster.pending += [around.waiting, self._metrics]

    async def catch_up(self, pod_info: PodInfo) -> None:
        """Before a verb answers for any pod, so that it cannot take room that is about to be kept."""
        self.waiting.learn_scheduler_of(pod_info.pod.uid)
        await self.gangs.catch_up()
        if pod_info.gpus:
            await self.room.catch_up()

    async def refusal_to_bind(self, pod_info: PodInfo, node: str) -> str | None:
        await self.catch_up(pod_info)
        return await self.gangs.refusal_to_bind(pod_info, node)

    def withdraw_nomination(self, pod_info: PodInfo) -> None:
        """For a pod that has lost its nominated room, and for which a guarantee forbids further victims.

        kube-scheduler does this when it finds no victims itself, but not when an extender leaves it none.
        The pod would keep others off that node for ever, and its team would reclaim nothing for it.
        """
        around, pod = self.around, pod_info.pod
        is_stale = pod_info.nominated_node and not around.engine.cluster.holds.nodes_reserved_for(pod.uid)
        if is_stale and around.engine.policy.teams and around.reporter:
            around.start(_withdraw(around.reporter, pod))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(self.tend_gangs, _GANG_SECONDS))
            tasks.create_task(_repeat(self.room.round, _HOLD_SECONDS))
            tasks.create_task(_repeat(self.report, _REPORT_SECONDS))
            tasks.create_task(_repeat(self.survey, _REPORT_SECONDS, _SURVEY_RESTS))
            tasks.create_task(_repeat(self.clear_remnants, _REPORT_SECONDS))
            if self.claims:
                tasks.create_task(_repeat(self.claims.round, _CLAIM_SECONDS))
            if self.reclaimer:
                tasks.create_task(_repeat(self.reclaimer.round, _RECLAIM_SECONDS))
            if self._writer:
                tasks.create_task(self.room.store(self._writer))
            if self.around.reporter:
                tasks.create_task(self.around.reporter.run())
            while True:
                tasks.create_task(await self.around.errands.get())

    async def tend_gangs(self) -> None:
        self._vacancies.round()
        await self.gangs.round()

    async def clear_remnants(self) -> None:
        around, evictor, cluster = self.around, self._evictor, self.around.engine.cluster
        if not (evictor and evictor.for_gangs and around.is_ready and around.engine.policy.gangs.enabled):
            return
        for job in await in_slices(
            cluster, self.waiting.line(lambda pod: pod.in_gang and self.waiting.is_ours(pod))
        ):
            if (remnant := evictor.remnant_of(job)) and evictor.admits(job, remnant):
                await evictor.clear(job, remnant, partial(self.waiting.is_ours, job.first.pod))

    async def survey(self) -> None:
        await at_leisure(self._fleet_metrics.sample())

    def _count_preemption(self, victim: Pod) -> None:
        """By kube-scheduler or the built-in scheduler. Each replica sees it, so only the leader counts."""
        if victim.gpu_request and self.around.is_ready:
            self.around.metrics.evictions.labels("priority").inc()

    async def report(self) -> None:
        self._metrics.sample()
        await at_leisure(self._team_metrics.sample(self._metrics.waiting))
        if self.around.is_ready:
            await in_slices(self.around.engine.cluster, self._announcer.round())


async def _withdraw(reporter: Reporter, pod: Pod) -> None:
    try:
        await reporter.write_status(
            pod, Waiting("it does not fit its nominated node, and may preempt nobody")
        )
    except ApiError as error:
        log.info("cannot withdraw a nomination", extra={"pod": pod.full_name, "error": str(error)})


async def _repeat(work: Callable[[], Awaitable[None]], seconds: float, rests: int = 1) -> None:
    while True:
        began = time.process_time()
        await work()
        busy = time.process_time() - began
        await asyncio.sleep(max(seconds, rest_after(busy), min(rests * rest_after(busy), _MAX_REST_SECONDS)))
