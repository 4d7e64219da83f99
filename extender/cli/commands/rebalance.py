"""The flags of `rebalance`."""

from pathlib import Path
from typing import Annotated

from extender.cli.options import (
    AsJson,
    LiveKubeconfig,
    PolicyFile,
    SharedGpus,
    SnapshotFile,
    Source,
    WatchTimeout,
    option,
)
from extender.model import defaults
from extender.model.defaults import DEFAULT_PROFILE
from extender.model.errors import InvalidInput, located


def rebalance(
    policy_file: Annotated[Path, option("--policy", "A DeschedulerPolicy, its ConfigMap or Helm values.")],
    apply: Annotated[bool, option("--apply", "Evict. Without it, the plan is only printed.")] = False,
    snapshot: SnapshotFile = None,
    kubeconfig: LiveKubeconfig = None,
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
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
    as_json: AsJson = False,
) -> None:
    """Plan moves that a DeschedulerPolicy calls for, and with --apply make them."""
    from extender.cli.rebalance import duration, rebalance_once, rebalance_repeatedly
    from extender.cli.rebalancing import RebalanceSettings, Repetition
    from extender.cli.sources import offline_engine
    from extender.model.selectors import selector_from_text
    from extender.placement.profiles import OurSchedulers
    from extender.rebalance.execution.mover import Pace
    from extender.rebalance.policy.loading import read_rebalance_policy

    source = Source(snapshot, kubeconfig, config, shared_gpus)
    if snapshot and (apply or interval is not None):
        raise InvalidInput(f"{'--apply' if apply else '--interval'} needs a live cluster")
    if deletion_costs and not apply:
        raise InvalidInput("--deletion-costs writes to pods, so it needs --apply")
    with located("--node-selector"):
        pool = selector_from_text(node_selector)
    settings = RebalanceSettings(
        policy=read_rebalance_policy(policy_file),
        engine=offline_engine(config, shared_gpus, pool),
        kubeconfig=kubeconfig,
        schedulers=OurSchedulers(tuple(steered_scheduler or (DEFAULT_PROFILE,)), gpu_pods_only),
        pace=Pace(
            parallel_moves,
            duration("--ready-timeout", ready_timeout),
            duration("--remember", remember),
            duration("--acknowledge-timeout", acknowledge_timeout),
        ),
        applies=apply,
        sets_deletion_costs=deletion_costs,
        watch_seconds=watch_timeout,
    )
    if interval is None:
        rebalance_once(settings, policy_file, source.snapshot, as_json)
        return
    seconds = duration("--interval", interval)
    every = Repetition(seconds, policy_file, config, host, ops_port, pod_namespace, lease_name, lease_seconds)
    rebalance_repeatedly(settings, every)
