"""The commands that look at a cluster and change nothing."""

from pathlib import Path
from typing import Annotated

import typer

from extender.cli.options import (
    AsJson,
    Kubeconfig,
    PolicyFile,
    SharedGpus,
    SnapshotFile,
    Source,
    namespace_and_name,
    option,
)
from extender.model.errors import InvalidInput, excerpt


def explain(
    pod: Annotated[
        str | None, typer.Argument(metavar="NAMESPACE/POD", help="Or give -f.", show_default=False)
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", help="Pods or workloads, as a what-if. Repeatable."),
    ] = None,
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Of a POD named alone.")] = "default",
    best: Annotated[int, typer.Option("--best", min=1, help="How many nodes' scores to show.")] = 3,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    as_json: AsJson = False,
) -> None:
    """Say why a pod is Pending, or where it would go and why."""
    from extender.cli.explain import explain_pods

    explain_pods(Source(snapshot, kubeconfig, config, shared_gpus), pod, files, namespace, best, as_json)


def top(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow a live cluster until Ctrl-C.")] = False,
    every_node: Annotated[
        bool, typer.Option("--all", help="A row per node, team and job, however many.")
    ] = False,
    cpu: Annotated[str, typer.Option("--cpu-per-gpu", help="An idle card with less is stranded.")] = "1",
    memory: Annotated[str, typer.Option("--memory-per-gpu", help="The same, for memory.")] = "1Gi",
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    as_json: AsJson = False,
) -> None:
    """Show used, free and stranded GPUs by model and node, each team's GPUs, and the jobs that wait."""
    from extender.cli.top import show_gpus

    show_gpus(Source(snapshot, kubeconfig, config, shared_gpus), watch, every_node, cpu, memory, as_json)


def doctor(
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Of the release. Default: any.")] = "",
    release: Annotated[str, option("--release", "The Helm release, if there are several.")] = "",
    service_account: Annotated[
        str | None, option("--service-account", "The extender's, as NAMESPACE/NAME.")
    ] = None,
    scheduler_config: Annotated[Path | None, option("--scheduler-config", "kube-scheduler's file.")] = None,
    certs: Annotated[
        Path | None, typer.Option("--certs", help="A directory with server/ and client/.")
    ] = None,
    ops_url: Annotated[
        str | None, option("--ops-url", "The ops port, such as http://127.0.0.1:8080.")
    ] = None,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    as_json: AsJson = False,
) -> None:
    """Check an installation and say how to mend it. Exits with 1 on a fault."""
    from extender.cli.doctor import report
    from extender.inspection.doctor.visit import Given
    from extender.placement.plugin_host import load_policy

    source = Source(snapshot, kubeconfig, config, shared_gpus)
    if service_account:
        namespace_and_name("--service-account", service_account)
    if ops_url and not ops_url.startswith(("http://", "https://")):
        raise InvalidInput(f"--ops-url {excerpt(ops_url)} must look like http://127.0.0.1:8080")
    given = Given(
        snapshot=source.snapshot,
        kubeconfig=source.kubeconfig,
        policy=load_policy(config) if config else None,
        shared_gpus=shared_gpus,
        namespace=namespace,
        release=release,
        service_account=service_account,
        scheduler_config=scheduler_config,
        certs=certs,
        ops_url=ops_url,
    )
    report(given, as_json)


def snapshot(
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Default: standard output.")] = None,
    keep: Annotated[
        list[str] | None, typer.Option("--keep-annotation", help="One that a plugin reads. Repeatable.")
    ] = None,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    as_json: AsJson = False,
) -> None:
    """Save what decisions depend on: no environment values, commands or unrelated annotations."""
    from extender.cli.snapshot import save_snapshot

    save_snapshot(Source(snapshot, kubeconfig, config, shared_gpus), out, keep, as_json)


def schedule(
    files: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", help="Pods or workloads. Repeatable. Default: the Pending pods."),
    ] = None,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    as_json: AsJson = False,
) -> None:
    """Print where each pod would go, changing nothing."""
    from extender.cli.schedule import print_placements

    print_placements(Source(snapshot, kubeconfig, config, shared_gpus), files, as_json)
