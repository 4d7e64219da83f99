"""Builds a running service from its settings."""

import contextlib
import uuid
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from extender.actions.annotation_gc import collect_garbage
from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.attempts import Attempts
from extender.actions.binder import Binder
from extender.actions.evictor import Evictor
from extender.actions.jobs.job_evictor import CAUSES, JobEvictor
from extender.actions.jobs.job_service import JobService
from extender.actions.jobs.surroundings import Surroundings
from extender.actions.jobs.waiting_pods import WaitingPods
from extender.actions.leadership import Alone, Election
from extender.actions.nudger import Nudger
from extender.actions.plan_ahead.service import PlanAhead
from extender.actions.preemption.reserve_and_evict import ReserveAndEvict
from extender.actions.preemption.shares import SharePreemptor
from extender.actions.reporter import Reporter
from extender.actions.reserver import Reserver
from extender.cli.background import Loop, in_background
from extender.cluster.state import Cluster
from extender.kube.api import Api
from extender.kube.cache import FixedCache, LiveCache
from extender.kube.catalog_kinds import FOR_SCHEDULING, FOR_VERBS
from extender.kube.client import KubeClient
from extender.kube.lease import Lease
from extender.kube.read_once import connected
from extender.kube.snapshot import Snapshot
from extender.model import defaults
from extender.model.parsing.documents import MIB
from extender.model.policy import Policy
from extender.model.selectors import Selector
from extender.placement.engine import Engine
from extender.placement.plugin_host import load_policy
from extender.scheduler.loop import Scheduler, SchedulerOptions
from extender.server.app import create_app
from extender.server.heap import tend_heap
from extender.server.limits import Limits
from extender.server.listeners import listening
from extender.server.ops import create_ops_app
from extender.server.reloading import Reloader
from extender.server.service import Service
from extender.server.tls import ServerTls, TlsSettings
from extender.server.webhook.app import WEBHOOK_LIMITS, create_webhook_app
from extender.server.webhook.routing import Route
from extender.telemetry.metrics import Metrics


class ElectionSettings(NamedTuple):
    lease_name: str
    lease_seconds: int
    pod_name: str
    pod_namespace: str


class WebhookSettings(NamedTuple):
    port: int
    route: Route


@dataclass(frozen=True)
class ServeSettings:
    kubeconfig: Path | None = None
    context: str = ""
    snapshot: Path | None = None
    no_cluster: bool = False
    host: str = defaults.HOST
    port: int = defaults.PORT
    ops_port: int = defaults.OPS_PORT
    policy: Path | None = None
    decides: bool = False
    plans_ahead: bool = False
    plan_ahead_min_nodes: int = 0
    tls: TlsSettings | None = None
    webhook: WebhookSettings | None = None
    election: ElectionSettings | None = None
    scheduler: SchedulerOptions | None = None
    shared_gpus: bool = False
    evict_for: frozenset[str] = frozenset()
    behind_schedulers: tuple[str, ...] = (defaults.DEFAULT_PROFILE,)
    pool: Selector = ()
    max_body_mib: int = defaults.MAX_BODY_MIB
    watch_seconds: int = defaults.WATCH_SECONDS
    bind_seconds: float = defaults.BIND_SECONDS


class Running(NamedTuple):
    service: Service
    port: int
    ops_port: int
    webhook_port: int | None


@contextlib.asynccontextmanager
async def running(settings: ServeSettings) -> AsyncIterator[Running]:
    """Stops in reverse order: the verbs drain, the loops end, the Lease is released, the watches end."""
    engine = Engine(
        Cluster(settings.pool, shared_gpus=settings.shared_gpus),
        Policy(),
        offline=settings.snapshot is not None,
    )
    service = Service(engine, FixedCache(), Attempts(engine.cluster.clock), Alone(), Metrics())
    service.decides = settings.decides
    tls = ServerTls(settings.tls, service.metrics) if settings.tls else None
    # The API server has no certificate of ours to show.
    open_tls = ServerTls(settings.tls, service.metrics, is_mutual=False) if settings.tls else None
    service.metrics.holds.labels("binding").set_function(lambda: len(engine.cluster.holds.assumed))
    service.metrics.holds.labels("guess").set_function(lambda: len(engine.cluster.holds.expected))
    loops: list[Loop] = [reloader.run for reloader in _reloaders(settings, service, (tls, open_tls))]
    loops.append(partial(tend_heap, lambda: service.calls))
    async with contextlib.AsyncExitStack() as stack:
        if settings.snapshot:
            service.jobs = JobService(_surroundings(settings, service))
            service.binder = _binder(settings, service, Snapshot(settings.snapshot, engine.cluster))
            loops.append(service.jobs.run)
        elif not settings.no_cluster:
            loops += await _connect(settings, service, stack)
        ops_port = await stack.enter_async_context(
            listening(
                create_ops_app(service.cache, service.leadership, service.metrics),
                settings.host,
                settings.ops_port,
            )
        )
        await stack.enter_async_context(in_background(loops))
        # kube-scheduler sends one large body at a time. The second is for a retry, or another scheduler.
        limits = Limits(body_bytes=2 * settings.max_body_mib * MIB)
        port = await stack.enter_async_context(
            listening(create_app(service, settings.max_body_mib), settings.host, settings.port, tls, limits)
        )
        webhook_port = None
        if webhook := settings.webhook:
            app = create_webhook_app(engine, webhook.route, service.metrics)
            webhook_port = await stack.enter_async_context(
                listening(app, settings.host, webhook.port, open_tls, WEBHOOK_LIMITS)
            )
        yield Running(service, port, ops_port, webhook_port)


def _reloaders(settings: ServeSettings, service: Service, ends: Sequence[ServerTls | None]) -> list[Reloader]:
    reloaders = []
    if path := settings.policy:

        def reload_policy() -> None:
            service.engine.policy = load_policy(path)

        reloaders.append(Reloader("policy", [path], reload_policy, service.metrics))
    if tls := settings.tls:

        def reload_tls() -> None:
            for end in filter(None, ends):
                end.load()

        reloaders.append(
            Reloader("tls", [tls.certificate, tls.key, tls.client_ca], reload_tls, service.metrics)
        )
    return reloaders


async def _connect(settings: ServeSettings, service: Service, stack: contextlib.AsyncExitStack) -> list[Loop]:
    engine, metrics = service.engine, service.metrics
    client = await stack.enter_async_context(connected(settings.kubeconfig, metrics, settings.context))
    kinds = FOR_SCHEDULING if settings.scheduler else FOR_VERBS
    service.cache = cache = LiveCache(client, engine.cluster, metrics, settings.watch_seconds, kinds)
    # Stopped last: hanging up ends the client, which must first release the Lease.
    await stack.enter_async_context(in_background([cache.run], hang_up=client.close))
    loops: list[Loop] = []
    if chosen := settings.election:
        identity = f"{chosen.pod_name}_{uuid.uuid4().hex[:8]}"
        lease = Lease(client, chosen.pod_namespace, chosen.lease_name, identity, chosen.lease_seconds)
        service.leadership = election = Election(client, cache, lease, chosen.pod_namespace, chosen.pod_name)
        stack.push_async_callback(election.resign)
        loops.append(election.run)
    service.nudger = Nudger(service.engine, client, service.leadership, service.metrics)
    service.jobs = jobs = _job_service(settings, service, client, service.nudger)
    if settings.plans_ahead:
        service.plan_ahead = PlanAhead(
            jobs.around, client, service.attempts, jobs.gangs.planner, settings.plan_ahead_min_nodes
        )
        stack.push_async_callback(service.plan_ahead.withdraw_all)
        loops.append(service.plan_ahead.run)
    service.binder = _binder(settings, service, client)
    if "shares" in settings.evict_for:
        service.share_preemptor = SharePreemptor(engine, client, cache, service.leadership, metrics)
        loops.append(service.share_preemptor.run)
    if options := settings.scheduler:
        loops.append(
            Scheduler(options, engine, client, cache, service.binder, service.leadership, metrics, jobs).run
        )
    collector = partial(collect_garbage, engine, client, cache, service.leadership)
    return [*loops, service.binder.run, service.nudger.run, jobs.run, collector]


def _surroundings(settings: ServeSettings, service: Service) -> Surroundings:
    waiting = WaitingPods(service.engine, settings.behind_schedulers)
    return Surroundings(service.engine, waiting, service.cache, service.leadership, service.metrics)


def _job_service(settings: ServeSettings, service: Service, client: KubeClient, nudger: Nudger) -> JobService:
    engine, writer, evictor = service.engine, AnnotationWriter(client), None
    reporter = Reporter(client, engine.cluster, lambda _: service.leadership.active)
    around = replace(_surroundings(settings, service), reporter=reporter, nudge=nudger.nudge_members)
    if causes := settings.evict_for.intersection(CAUSES):
        evicting = Evictor(client, service.cache, service.leadership)
        means = ReserveAndEvict(engine, evicting, Reserver(writer, engine.cluster))
        evictor = JobEvictor(around, means, reporter, causes)
    return JobService(around, writer, evictor)


def _binder(settings: ServeSettings, service: Service, api: Api) -> Binder:
    return Binder(
        service.engine,
        api,
        service.cache,
        service.attempts,
        service.leadership,
        service.metrics,
        settings.bind_seconds,
        service.jobs.refusal_to_bind if service.jobs else None,
    )
