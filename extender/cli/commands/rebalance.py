"""The flags of `rebalance`."""

from pathlib import Path
from typing import Annotated

from extender.cli.options import (
    AsJson,
    KubeContext,
    LiveKubeconfig,
    NoRelease,
    Output,
    PolicyFile,
    ReleaseName,
    SharedGpus,
    SnapshotFile,
    Source,
    WatchTimeout,
    format_of,
    option,
)
from extender.model import defaults
from extender.model.defaults import DEFAULT_PROFILE
from extender.model.errors import InvalidInput, located


def rebalance(
    policy_file: Annotated[Path, option("--policy", "A DeschedulerPolicy, or an object that holds one.")],
    apply: Annotated[bool, option("--apply", "Evict. Without it, the plan is only printed.")] = False,
    snapshot: SnapshotFile = None,
    kubeconfig: LiveKubeconfig = None,
    context: KubeContext = "",
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    release: ReleaseName = "",
    no_release: NoRelease = False,
    node_selector: Annotated[str, option("--node-selector", "The extender's own, if it has one.")] = "",
    steered_scheduler: Annotated[
        list[str] | None,
        option(
            "--steered-scheduler",
            "A schedulerName whose scheduler calls kube-extender. Repeatable.",
            show_default=DEFAULT_PROFILE,
        ),
    ] = None,
    gpu_pods_only: Annotated[bool, option("--gpu-pods-only", "It is called only for GPU pods.")] = False,
    parallel_moves: Annotated[int, option("--parallel-moves", "Moves under way at once.", min=1)] = 10,
    ready_timeout: Annotated[str, option("--ready-timeout", "How long a replacement may take.")] = "10m",
    acknowledge_timeout: Annotated[
        str, option("--acknowledge-timeout", "How long the extender may take to confirm that it steers.")
    ] = "30s",
    remember: Annotated[
        str, option("--remember", "How long a move that did not help is not repeated.")
    ] = "24h",
    deletion_costs: Annotated[
        bool, option("--deletion-costs", "Keep pod-deletion-cost such that scaling down preserves spread.")
    ] = False,
    interval: Annotated[
        str | None, option("--interval", "Keep running, with this pause between rounds.")
    ] = None,
    host: Annotated[
        str, option("--host", "With --interval: the address for probes and metrics.")
    ] = defaults.HOST,
    ops_port: Annotated[int, option("--ops-port", "Their port.", min=0, max=65535)] = defaults.OPS_PORT,
    lease_name: Annotated[
        str, option("--lease-name", "With --interval and --apply.", variable="REBALANCE_LEASE_NAME")
    ] = "kube-extender-rebalancer",
    lease_seconds: Annotated[
        int, option("--lease-seconds", "How long a dead holder is awaited.", min=2)
    ] = 30,
    pod_namespace: Annotated[str, option("--pod-namespace", "The namespace of the Lease.")] = "default",
    watch_timeout: WatchTimeout = defaults.WATCH_SECONDS,
    output: Output = "text",
    as_json: AsJson = False,
) -> None:
    """Plan moves that a DeschedulerPolicy calls for, and with --apply make them."""
    from extender.cli.installed import given_settings, settings_of
    from extender.cli.rebalance import duration, rebalance_once, rebalance_repeatedly
    from extender.cli.rebalancing import RebalanceSettings, Repetition
    from extender.model.selectors import selector_from_text
    from extender.placement.profiles import OurSchedulers
    from extender.rebalance.execution.mover import Pace
    from extender.rebalance.policy.loading import read_rebalance_policy

    source = Source(snapshot, kubeconfig, context, config, shared_gpus, release, no_release)
    if snapshot and (apply or interval is not None):
        raise InvalidInput(f"{'--apply' if apply else '--interval'} needs a live cluster")
    if deletion_costs and not apply:
        raise InvalidInput("--deletion-costs writes to pods, so it needs --apply")
    with located("--node-selector"):
        pool = selector_from_text(node_selector)
    policy = read_rebalance_policy(policy_file)
    pace = Pace(
        parallel_moves,
        duration("--ready-timeout", ready_timeout),
        duration("--remember", remember),
        duration("--acknowledge-timeout", acknowledge_timeout),
    )
    # A release's policy is read once, which would leave a long-running rebalancer with an old one.
    judging = settings_of(source) if interval is None else given_settings(source)
    steered = steered_scheduler or judging.schedulers or (DEFAULT_PROFILE,)
    settings = RebalanceSettings(
        policy=policy,
        engine=judging._replace(pool=pool or judging.pool).engine(),
        kubeconfig=kubeconfig,
        context=context,
        schedulers=OurSchedulers(tuple(steered), gpu_pods_only),
        pace=pace,
        applies=apply,
        sets_deletion_costs=deletion_costs,
        watch_seconds=watch_timeout,
    )
    if interval is None:
        rebalance_once(settings, policy_file, source.snapshot, format_of(output, as_json))
        return
    seconds = duration("--interval", interval)
    every = Repetition(seconds, policy_file, config, host, ops_port, pod_namespace, lease_name, lease_seconds)
    rebalance_repeatedly(settings, every)
