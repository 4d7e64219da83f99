"""The `serve` command."""

import asyncio
import logging
import os
from pathlib import Path

import typer
import uvloop

from extender import __version__
from extender.cli.background import until_signalled
from extender.cli.options import namespace_and_name
from extender.cli.wiring import ServeSettings, WebhookSettings, running
from extender.model.defaults import DEFAULT_PROFILE
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.names import OBJECT_NAME
from extender.scheduler.loop import SchedulerOptions
from extender.scheduler.rescue import RescueSettings
from extender.server.tls import TlsSettings
from extender.server.webhook.routing import Route
from extender.telemetry.logs import configure_logging

log = logging.getLogger(__name__)


def serve_until_signalled(settings: ServeSettings, log_level: str) -> None:
    configure_logging(log_level)
    try:
        uvloop.run(_serve(settings))
    except InvalidInput:
        raise
    except Exception:  # not survived: it is logged as JSON like every other line, and the process ends
        log.exception("stopped by a fault")
        raise typer.Exit(1) from None


def require_a_named_cluster() -> None:
    """A server binds pods and edits nodes, so it must not find someone's ~/.kube/config by accident."""
    if not (os.environ.get("KUBECONFIG") or os.environ.get("KUBERNETES_SERVICE_HOST")):
        raise InvalidInput(
            "no cluster to read: give --kubeconfig, --context or --snapshot, or set $KUBECONFIG"
        )


def scheduler_options(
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


def webhook_settings(port: int | None, scheduler: str | None, built_in: str | None) -> WebhookSettings | None:
    if port is None:
        if scheduler:
            raise InvalidInput("--webhook-scheduler has no effect without --webhook-port")
        return None
    # The API server would refuse every pod that we had given a name that is not valid.
    if not OBJECT_NAME.fullmatch(name := scheduler or DEFAULT_PROFILE):
        raise InvalidInput(
            f"--webhook-scheduler {excerpt(name)} must be a schedulerName such as kube-extender"
        )
    return WebhookSettings(port, Route(name, places_claims=name != built_in))


def tls_settings(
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


async def _serve(settings: ServeSettings) -> None:
    async with until_signalled(), running(settings) as started:
        where = {"host": settings.host, "port": started.port, "ops_port": started.ops_port}
        where |= {"webhook_port": started.webhook_port} if started.webhook_port else {}
        log.info("serving", extra={**where, "tls": bool(settings.tls), "version": __version__})
        try:
            await asyncio.Event().wait()
        finally:
            log.info("shutting down")
