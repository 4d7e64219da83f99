"""The commands that prepare an installation: `certs` and `scheduler-config`."""

from pathlib import Path
from typing import Annotated

import typer

from extender.cli.options import SharedGpus, option
from extender.model import defaults


def certs(
    out: Annotated[Path, option("--out", "Directory for ca/, server/ and client/.")],
    host: Annotated[
        list[str] | None,
        option(
            "--host",
            "A name or IP address of the extender, besides loopback. Repeatable.",
            variable="CERT_HOSTS",
        ),
    ] = None,
    days: Annotated[
        int, option("--days", "Lifetime of the two leaves.", min=1, max=defaults.CA_DAYS)
    ] = defaults.LEAF_DAYS,
) -> None:
    """Write certificates for mutual TLS. Run it again to renew them under the same CA."""
    from extender.install.certificates import write_certificates

    write_certificates(out, host or (), days=days)
    typer.echo(f"{out / 'server'}: for the extender (--tls-cert, --tls-key, --client-ca)")
    typer.echo(f"{out / 'client'}: for kube-scheduler (scheduler-config --certs)")
    typer.echo(f"{out / 'ca'}: keep it private; renewal needs it")


def scheduler_config(
    url: Annotated[str, option("--url", "Where kube-scheduler reaches the extender.")],
    certs: Annotated[
        Path | None,
        option(
            "--certs",
            "The client directory, as kube-scheduler sees it.",
            show_default=str(defaults.CLIENT_MOUNT),
        ),
    ] = None,
    server_name: Annotated[
        str | None, option("--server-name", "The name to expect in the certificate, if not the URL's host.")
    ] = None,
    profile: Annotated[
        str, option("--profile", "The schedulerName that pods ask for.")
    ] = defaults.DEFAULT_PROFILE,
    kubeconfig: Annotated[
        Path | None,
        option(
            "--kubeconfig", "kube-scheduler's kubeconfig, as it sees it.", variable="SCHEDULER_KUBECONFIG"
        ),
    ] = None,
    lease_name: Annotated[
        str | None,
        option(
            "--lease-name",
            "kube-scheduler's own Lease.",
            variable="SCHEDULER_LEASE_NAME",
            show_default="PROFILE-scheduler; kube-scheduler for default-scheduler",
        ),
    ] = None,
    lease_namespace: Annotated[
        str,
        option("--lease-namespace", "The namespace of that Lease.", variable="SCHEDULER_LEASE_NAMESPACE"),
    ] = defaults.LEASE_NAMESPACE,
    full_nodes: Annotated[bool, option("--full-nodes", "Send whole nodes instead of names.")] = False,
    shared_gpus: SharedGpus = False,
    no_bind: Annotated[bool, option("--no-bind", "Leave binding to kube-scheduler.")] = False,
    gpu_pods_only: Annotated[bool, option("--gpu-pods-only", "Call the extender only for GPU pods.")] = False,
    gpu_resource: Annotated[
        list[str] | None, option("--gpu-resource", "A further resource that marks a GPU pod. Repeatable.")
    ] = None,
    ignorable: Annotated[bool, option("--ignorable", "Schedule without the extender when it fails.")] = False,
    weight: Annotated[int, option("--weight", "Weight of the extender's score.", min=1)] = defaults.WEIGHT,
    percentage_of_nodes_to_score: Annotated[
        int, option("--percentage-of-nodes-to-score", "0 is kube-scheduler's own sample.", min=0, max=100)
    ] = defaults.PERCENTAGE_OF_NODES_TO_SCORE,
    min_candidate_nodes_percentage: Annotated[
        int,
        option("--min-candidate-nodes-percentage", "Share of nodes tried for preemption.", min=0, max=100),
    ] = defaults.MIN_CANDIDATE_NODES_PERCENTAGE,
    timeout_seconds: Annotated[
        int, option("--timeout-seconds", "How long kube-scheduler waits for each call.", min=1)
    ] = defaults.TIMEOUT_SECONDS,
) -> None:
    """Print a KubeSchedulerConfiguration with the recommended settings."""
    from extender.install.scheduler_config import SchedulerConfig

    config = SchedulerConfig(
        url=url,
        certs=certs,
        server_name=server_name,
        profile=profile,
        kubeconfig=kubeconfig,
        lease_name=lease_name,
        lease_namespace=lease_namespace,
        full_nodes=full_nodes,
        shared_gpus=shared_gpus,
        bind=not no_bind,
        gpu_pods_only=gpu_pods_only,
        extra_gpu_resources=gpu_resource or (),
        ignorable=ignorable,
        weight=weight,
        percentage_of_nodes_to_score=percentage_of_nodes_to_score,
        min_candidate_nodes_percentage=min_candidate_nodes_percentage,
        timeout_seconds=timeout_seconds,
    )
    for warning in config.warnings():
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(config.to_yaml(), nl=False)
