"""The `serve` command."""

import asyncio
import logging
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import typer
import uvloop

from extender import __version__
from extender.cli.background import until_signalled
from extender.cli.options import LiveKubeconfig, SharedGpus, WatchTimeout, namespace_and_name, option
from extender.cli.wiring import ElectionSettings, ServeSettings, running
from extender.install.scheduler_config import DEFAULT_PROFILE
from extender.model.errors import InvalidInput, excerpt
from extender.model.selectors import selector_from_text
from extender.scheduler.loop import SchedulerOptions
from extender.scheduler.rescue import RescueSettings
from extender.server.tls import TlsSettings
from extender.telemetry.logs import configure_logging

log = logging.getLogger(__name__)

_DEFAULTS = ServeSettings()
_EVICT_FOR = ("gangs", "claims", "shares", "teams")
_PORT = {"min": 0, "max": 65535}


def serve(
    kubeconfig: LiveKubeconfig = None,
    snapshot: Annotated[
        Path | None, option("--snapshot", "A saved cluster. Binds change memory only.")
    ] = None,
    no_cluster: Annotated[bool, option("--no-cluster", "Use only the objects in each request.")] = False,
    host: Annotated[
        str, option("--host", "The address of both ports; :: is every address.")
    ] = _DEFAULTS.host,
    port: Annotated[int, option("--port", "For the verbs.", **_PORT)] = _DEFAULTS.port,
    ops_port: Annotated[int, option("--ops-port", "For probes and metrics.", **_PORT)] = _DEFAULTS.ops_port,
    config: Annotated[Path | None, option("--config", "The policy file; reloaded when it changes.")] = None,
    mode: Annotated[
        Literal["advise", "decide"], option("--mode", "decide: filter returns only the winning node.")
    ] = "advise",
    tls_cert: Annotated[Path | None, option("--tls-cert", "The server's certificate.")] = None,
    tls_key: Annotated[Path | None, option("--tls-key", "Its key.")] = None,
    client_ca: Annotated[
        Path | None, option("--client-ca", "The CA that signs callers' certificates.")
    ] = None,
    client_name: Annotated[
        list[str] | None, option("--client-name", "Admit only this common name. Repeatable.")
    ] = None,
    insecure_http: Annotated[
        bool, option("--insecure-http", "Plain HTTP: whoever reaches the port can bind pods.")
    ] = False,
    leader_elect: Annotated[bool, option("--leader-elect", "Answer only while holding a Lease.")] = False,
    lease_name: Annotated[str, option("--lease-name", "Shared by the replicas.")] = "kube-extender",
    lease_seconds: Annotated[
        int, option("--lease-seconds", "How long a dead leader is awaited.", min=2)
    ] = 15,
    pod_name: Annotated[str, option("--pod-name", "This replica's pod.", show_default="host name")] = "",
    pod_namespace: Annotated[str, option("--pod-namespace", "Of that pod and of the Lease.")] = "default",
    shared_gpus: SharedGpus = False,
    behind_scheduler: Annotated[
        list[str] | None,
        option(
            "--behind-scheduler",
            "A schedulerName whose kube-scheduler calls us. Repeatable.",
            show_default=DEFAULT_PROFILE,
        ),
    ] = None,
    evict_for: Annotated[
        list[str] | None,
        option("--evict-for", "Evict pods for: gangs, claims, shares or teams. Repeatable."),
    ] = None,
    preempt_shares: Annotated[bool, option("--preempt-shares", "The same as --evict-for shares.")] = False,
    scheduler_name: Annotated[
        str | None, option("--scheduler-name", "Also schedule the pods that have this schedulerName.")
    ] = None,
    rescue_scheduler: Annotated[
        str | None, option("--rescue-scheduler", "Also schedule this kube-scheduler's pods while it is down.")
    ] = None,
    rescue_lease: Annotated[
        str, option("--rescue-lease", "That scheduler's Lease, as NAMESPACE/NAME.")
    ] = "kube-system/kube-scheduler",
    no_preemption: Annotated[
        bool, option("--no-preemption", "The built-in scheduler deletes no pods.")
    ] = False,
    node_selector: Annotated[
        str, option("--node-selector", "Serve only these nodes, such as pool=gpu.")
    ] = "",
    max_body_mib: Annotated[
        int, option("--max-body-mib", "Larger requests get 413.", min=1)
    ] = _DEFAULTS.max_body_mib,
    watch_timeout: WatchTimeout = _DEFAULTS.watch_seconds,
    bind_timeout: Annotated[
        float, option("--bind-timeout", "Seconds; keep it under kube-scheduler's httpTimeout.", min=0.1)
    ] = _DEFAULTS.bind_seconds,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], option("--log-level", "debug logs every bind.")
    ] = "info",
) -> None:
    """Answer kube-scheduler's filter, prioritize, bind and preempt calls."""
    if sum(map(bool, (kubeconfig, snapshot, no_cluster))) > 1:
        raise InvalidInput("give only one of --kubeconfig, --snapshot and --no-cluster")
    live = {
        "--leader-elect": leader_elect,
        "--preempt-shares": preempt_shares,
        "--evict-for": evict_for,
        "--scheduler-name": scheduler_name,
        "--rescue-scheduler": rescue_scheduler,
    }
    for flag, given in live.items():
        if given and (snapshot or no_cluster):
            raise InvalidInput(f"{flag} needs a live cluster")
    if shared_gpus and no_cluster:
        raise InvalidInput("--shared-gpus needs a cluster, since it counts the pods on each card")
    causes = _causes(evict_for or ()) | ({"shares"} if preempt_shares else set())
    if "shares" in causes and not shared_gpus:
        raise InvalidInput(
            f"{'--preempt-shares' if preempt_shares else '--evict-for shares'} needs --shared-gpus"
        )
    election = ElectionSettings(lease_name, lease_seconds, pod_name or socket.gethostname(), pod_namespace)
    settings = ServeSettings(
        kubeconfig=kubeconfig,
        snapshot=snapshot,
        no_cluster=no_cluster,
        host=host,
        port=port,
        ops_port=ops_port,
        policy=config,
        decides=mode == "decide",
        tls=_tls_settings(tls_cert, tls_key, client_ca, tuple(client_name or ()), insecure_http),
        election=election if leader_elect else None,
        scheduler=_scheduler_options(scheduler_name, rescue_scheduler, rescue_lease, not no_preemption),
        shared_gpus=shared_gpus,
        evict_for=causes,
        behind_schedulers=tuple(
            name for name in behind_scheduler or [DEFAULT_PROFILE] if name != scheduler_name
        ),
        pool=selector_from_text(node_selector),
        max_body_mib=max_body_mib,
        watch_seconds=watch_timeout,
        bind_seconds=bind_timeout,
    )
    configure_logging(log_level)
    try:
        uvloop.run(_serve_until_signalled(settings))
    except InvalidInput:
        raise
    except Exception:  # not survived: it is logged as JSON like every other line, and the process ends
        log.exception("stopped by a fault")
        raise typer.Exit(1) from None


def _causes(given: Iterable[str]) -> frozenset[str]:
    causes = frozenset(word for each in given for word in each.lower().replace(",", " ").split())
    if unknown := causes.difference(_EVICT_FOR):
        raise InvalidInput(f"--evict-for {excerpt(min(unknown))} must be one of {', '.join(_EVICT_FOR)}")
    return causes


def _scheduler_options(
    name: str | None, rescued: str | None, lease: str, preempts: bool
) -> SchedulerOptions | None:
    if not rescued:
        return SchedulerOptions(name, None, preempts) if name else None
    if name == rescued:
        raise InvalidInput(
            "--scheduler-name and --rescue-scheduler must differ, or both would place its pods"
        )
    namespace, lease_name = namespace_and_name("--rescue-lease", lease)
    return SchedulerOptions(name, RescueSettings(rescued, namespace, lease_name), preempts)


def _tls_settings(
    certificate: Path | None, key: Path | None, client_ca: Path | None, names: tuple[str, ...], insecure: bool
) -> TlsSettings | None:
    if insecure:
        if certificate or key or client_ca or names:
            raise InvalidInput("--insecure-http cannot be combined with the TLS flags")
        return None
    if not (certificate and key and client_ca):
        raise InvalidInput(
            "give --tls-cert, --tls-key and --client-ca (see `kube-extender certs`), or --insecure-http"
        )
    return TlsSettings(certificate, key, client_ca, names)


async def _serve_until_signalled(settings: ServeSettings) -> None:
    async with until_signalled(), running(settings) as started:
        where = {"host": settings.host, "port": started.port, "ops_port": started.ops_port}
        log.info("serving", extra={**where, "tls": bool(settings.tls), "version": __version__})
        try:
            await asyncio.Event().wait()
        finally:
            log.info("shutting down")
