"""The commands that run the server."""

import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from extender.cli.options import KubeContext, SharedGpus, WatchTimeout, option
from extender.model import defaults
from extender.model.defaults import DEFAULT_PROFILE
from extender.model.errors import InvalidInput, excerpt

_EVICT_FOR = ("gangs", "claims", "shares", "teams")
_PORT = {"min": 0, "max": 65535}


def serve(
    kubeconfig: Annotated[
        Path | None, option("--kubeconfig", "The cluster. Default: in-cluster, then $KUBECONFIG.")
    ] = None,
    context: KubeContext = "",
    snapshot: Annotated[
        Path | None, option("--snapshot", "A saved cluster. Binds change memory only.")
    ] = None,
    no_cluster: Annotated[bool, option("--no-cluster", "Use only the objects in each request.")] = False,
    host: Annotated[str, option("--host", "The address of each port; :: is every address.")] = defaults.HOST,
    port: Annotated[int, option("--port", "For the verbs.", **_PORT)] = defaults.PORT,
    ops_port: Annotated[int, option("--ops-port", "For probes and metrics.", **_PORT)] = defaults.OPS_PORT,
    webhook_port: Annotated[
        int | None, option("--webhook-port", "Also serve the admission webhook, on this port.", **_PORT)
    ] = None,
    webhook_scheduler: Annotated[
        str | None,
        option(
            "--webhook-scheduler", "The schedulerName that it gives GPU pods.", show_default=DEFAULT_PROFILE
        ),
    ] = None,
    config: Annotated[Path | None, option("--config", "The policy file; reloaded when it changes.")] = None,
    mode: Annotated[
        Literal["advise", "decide"], option("--mode", "decide: filter returns only the winning node.")
    ] = "advise",
    plan_ahead: Annotated[
        bool,
        option("--plan-ahead", "Nominate nodes for queued pods, so that kube-scheduler need not search."),
    ] = False,
    plan_ahead_min_nodes: Annotated[
        int, option("--plan-ahead-min-nodes", "With fewer nodes, plan but do not nominate.", min=0)
    ] = 0,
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
    ] = defaults.MAX_BODY_MIB,
    watch_timeout: WatchTimeout = defaults.WATCH_SECONDS,
    bind_timeout: Annotated[
        float, option("--bind-timeout", "Seconds; keep it under kube-scheduler's httpTimeout.", min=0.1)
    ] = defaults.BIND_SECONDS,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], option("--log-level", "debug logs every bind.")
    ] = "info",
) -> None:
    """Answer kube-scheduler's filter, prioritize, bind and preempt calls."""
    if sum(map(bool, (kubeconfig, snapshot, no_cluster))) > 1:
        raise InvalidInput("give only one of --kubeconfig, --snapshot and --no-cluster")
    live = {
        "--context": context,
        "--leader-elect": leader_elect,
        "--plan-ahead": plan_ahead,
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
    if plan_ahead_min_nodes and not plan_ahead:
        raise InvalidInput("--plan-ahead-min-nodes has no effect without --plan-ahead")
    causes = _causes(evict_for or ()) | ({"shares"} if preempt_shares else set())
    if "shares" in causes and not shared_gpus:
        raise InvalidInput(
            f"{'--preempt-shares' if preempt_shares else '--evict-for shares'} needs --shared-gpus"
        )

    from extender.cli.serve import (
        require_a_named_cluster,
        scheduler_options,
        serve_until_signalled,
        tls_settings,
        webhook_settings,
    )
    from extender.cli.wiring import ElectionSettings, ServeSettings
    from extender.model.selectors import selector_from_text

    election = ElectionSettings(lease_name, lease_seconds, pod_name or socket.gethostname(), pod_namespace)
    settings = ServeSettings(
        kubeconfig=kubeconfig,
        context=context,
        snapshot=snapshot,
        no_cluster=no_cluster,
        host=host,
        port=port,
        ops_port=ops_port,
        policy=config,
        decides=mode == "decide",
        plans_ahead=plan_ahead,
        plan_ahead_min_nodes=plan_ahead_min_nodes,
        tls=tls_settings(tls_cert, tls_key, client_ca, tuple(client_name or ()), insecure_http),
        webhook=webhook_settings(webhook_port, webhook_scheduler, scheduler_name),
        election=election if leader_elect else None,
        scheduler=scheduler_options(scheduler_name, rescue_scheduler, rescue_lease, not no_preemption),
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
    if not (kubeconfig or context or snapshot or no_cluster):
        require_a_named_cluster()
    serve_until_signalled(settings, log_level)


def _causes(given: Iterable[str]) -> frozenset[str]:
    causes = frozenset(word for each in given for word in each.lower().replace(",", " ").split())
    if unknown := causes.difference(_EVICT_FOR):
        raise InvalidInput(f"--evict-for {excerpt(min(unknown))} must be one of {', '.join(_EVICT_FOR)}")
    return causes


def demo() -> None:
    """Serve a sample cluster on loopback, call all four verbs, and show what was decided and why."""
    from extender.cli.demo import run_demo

    run_demo()
