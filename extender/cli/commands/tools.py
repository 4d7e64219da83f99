"""The commands that look at a cluster and change nothing."""

from pathlib import Path
from typing import Annotated, Any

import typer

from extender.cli.options import (
    AllNamespaces,
    AsJson,
    Files,
    Kubeconfig,
    KubeContext,
    NoRelease,
    Output,
    PolicyFile,
    Recursive,
    ReleaseName,
    SharedGpus,
    SnapshotFile,
    Source,
    format_of,
    namespace_and_name,
    option,
)
from extender.model.errors import InvalidInput, excerpt, located


def _namespace(text: str) -> Any:
    return typer.Option("--namespace", "-n", help=text, show_default=False)


def explain(
    ctx: typer.Context,
    pod: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME | KIND",
            help="POD, NAMESPACE/POD, pod/NAME or job/NAME. With none and no -f: all that wait.",
            show_default=False,
        ),
    ] = None,
    name_after_kind: Annotated[str | None, typer.Argument(hidden=True, metavar="NAME")] = None,
    files: Files = None,
    recursive: Recursive = False,
    namespace: Annotated[str, _namespace("Of NAME or of the files. Default: the context's.")] = "default",
    all_namespaces: AllNamespaces = False,
    best: Annotated[int, typer.Option("--best", min=1, help="How many nodes' scores to show.")] = 3,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = "",
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    release: ReleaseName = "",
    no_release: NoRelease = False,
    output: Output = "text",
    as_json: AsJson = False,
) -> None:
    """Say why pods or jobs are Pending, or where they would go and why."""
    from extender.cli.explain import Wanted, explain_manifests, explain_named, explain_waiting
    from extender.cli.manifests import read_manifests

    source = Source(snapshot, kubeconfig, context, config, shared_gpus, release, no_release)
    form, origin = format_of(output, as_json), ctx.get_parameter_source("namespace")
    chosen = "" if all_namespaces or (origin and origin.name == "DEFAULT") else namespace
    if pod and files:
        raise InvalidInput("give either NAMESPACE/POD or -f FILE")
    if files:
        explain_manifests(source, read_manifests(files, recursive, chosen), best, form)
    elif pod is not None and (pod != "pods" or name_after_kind):
        words = [pod, name_after_kind] if name_after_kind else [pod]
        explain_named(source, Wanted(words, chosen, all_namespaces), best, form)
    else:
        explain_waiting(source, chosen, form)


def top(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow a live cluster until Ctrl-C.")] = False,
    every_node: Annotated[
        bool, typer.Option("--all", help="A row per node, team and job, however many.")
    ] = False,
    cpu: Annotated[str, typer.Option("--cpu-per-gpu", help="An idle card with less is stranded.")] = "1",
    memory: Annotated[str, typer.Option("--memory-per-gpu", help="The same, for memory.")] = "1Gi",
    namespace: Annotated[str, _namespace("List only its waiting jobs. Default: all.")] = "",
    all_namespaces: AllNamespaces = False,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = "",
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    release: ReleaseName = "",
    no_release: NoRelease = False,
    output: Output = "text",
    as_json: AsJson = False,
) -> None:
    """Show used, free and stranded GPUs by model and node, each team's GPUs, and the jobs that wait."""
    from extender.cli.top import View, show_gpus
    from extender.model.parsing.quantity import amount_of
    from extender.placement.survey.gpu_map import Appetite

    source = Source(snapshot, kubeconfig, context, config, shared_gpus, release, no_release)
    appetite = Appetite(amount_of("cpu", cpu), amount_of("memory", memory))
    view = View(appetite, every_node, "" if all_namespaces else namespace, format_of(output, as_json))
    show_gpus(source, view, watch)


def ui(
    port: Annotated[
        int, option("--port", "On 127.0.0.1. With 0, any free one.", variable="UI_PORT", min=0, max=65535)
    ] = 8484,
    no_open: Annotated[bool, option("--no-open", "Do not open a browser.")] = False,
    sample: Annotated[
        bool, typer.Option("--sample", help="Show a made-up cluster with jobs and teams.")
    ] = False,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = "",
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    release: ReleaseName = "",
    no_release: NoRelease = False,
) -> None:
    """Show the fleet, waiting jobs, teams and each pod's placement in a browser."""
    from extender.cli.ui import show_cluster, show_sample

    if not sample:
        show_cluster(
            Source(snapshot, kubeconfig, context, config, shared_gpus, release, no_release), port, not no_open
        )
    elif snapshot or kubeconfig or context or config:
        raise InvalidInput("--sample brings its own cluster and policy")
    else:
        show_sample(port, not no_open)


def doctor(
    namespace: Annotated[str, _namespace("Of the release. Default: any.")] = "",
    all_namespaces: AllNamespaces = False,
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
    context: KubeContext = "",
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    release: ReleaseName = "",
    output: Output = "text",
    as_json: AsJson = False,
) -> None:
    """Check an installation and say how to mend it. Exits with 1 on a fault."""
    from extender.cli.doctor import report
    from extender.inspection.doctor.given import Given
    from extender.placement.plugin_host import load_policy

    source = Source(snapshot, kubeconfig, context, config, shared_gpus, release)
    if service_account:
        namespace_and_name("--service-account", service_account)
    if ops_url and not ops_url.startswith(("http://", "https://")):
        raise InvalidInput(f"--ops-url {excerpt(ops_url)} must look like http://127.0.0.1:8080")
    given = Given(
        snapshot=source.snapshot,
        kubeconfig=source.kubeconfig,
        context=source.context,
        policy=load_policy(config) if config else None,
        shared_gpus=shared_gpus,
        namespace="" if all_namespaces else namespace,
        release=release,
        service_account=service_account,
        scheduler_config=scheduler_config,
        certs=certs,
        ops_url=ops_url,
    )
    report(given, format_of(output, as_json))


def snapshot(
    out: Annotated[
        str | None,
        typer.Option(
            "--out", "--output", "-o", metavar="FILE|json|yaml", help="Default: YAML on standard output."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option("--keep-annotation", help="One that a plugin reads. Repeatable.")
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="It always saves all.")
    ] = False,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = "",
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    release: ReleaseName = "",
    no_release: NoRelease = False,
    as_json: AsJson = False,
) -> None:
    """Save what decisions depend on: no environment values, commands or unrelated annotations."""
    from extender.cli.snapshot import save_snapshot

    source = Source(snapshot, kubeconfig, context, config, shared_gpus, release, no_release)
    file = Path(out) if out and out not in ("json", "yaml") else None
    save_snapshot(source, file, keep, out == "json" or (as_json and out != "yaml"))


def schedule(
    files: Files = None,
    recursive: Recursive = False,
    drain: Annotated[
        list[str] | None,
        typer.Option(
            "--drain", metavar="NODE", help="What if it were drained? Repeatable, or split by commas."
        ),
    ] = None,
    drain_selector: Annotated[
        str | None, typer.Option("--drain-selector", help="Drain the nodes that match, such as pool=old.")
    ] = None,
    namespace: Annotated[str, _namespace("Of the files. Without -f, list only its pods.")] = "",
    all_namespaces: AllNamespaces = False,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = "",
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    release: ReleaseName = "",
    no_release: NoRelease = False,
    output: Output = "text",
    as_json: AsJson = False,
) -> None:
    """Print where the Pending pods, some workloads or a drained node's pods would go, changing nothing."""
    from extender.cli.manifests import read_manifests
    from extender.cli.schedule import print_placements
    from extender.inspection.what_if.drain import Drain
    from extender.model.selectors import selector_from_text

    source = Source(snapshot, kubeconfig, context, config, shared_gpus, release, no_release)
    namespace = "" if all_namespaces else namespace
    # `kubectl get nodes -o name` prints node/NAME, one to a line.
    names = [word.removeprefix("node/") for each in drain or () for word in each.replace(",", " ").split()]
    with located("--drain-selector"):
        selector = selector_from_text(drain_selector or "") or None
    draining = Drain(names, selector) if drain or drain_selector is not None else None
    manifests = read_manifests(files, recursive, namespace) if files else None
    print_placements(source, manifests, draining, namespace, format_of(output, as_json))
