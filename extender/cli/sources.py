"""The cluster of a command that looks once and changes nothing."""

import asyncio
from typing import NamedTuple

from extender.cli.installed import Settings, given_settings, with_installed
from extender.cli.options import Source
from extender.cli.progress import reading
from extender.cli.terminal import warn
from extender.inspection.pending import Pending
from extender.inspection.release import why_pool_is_empty
from extender.inspection.what_if.manifests import Manifests
from extender.inspection.what_if.new_pods import NewPods, dry_runs_of, new_pods
from extender.kube.kinds import MirroredKind, Witness
from extender.kube.read_once import connected, read_cluster
from extender.kube.snapshot import Snapshot
from extender.placement.engine import Engine


class Look(NamedTuple):
    engine: Engine
    pending: Pending
    listed: list[MirroredKind]  # the kinds that are known to be complete
    namespace: str  # of the kubeconfig's context
    new_pods: list[NewPods]  # those of the manifests


def look(
    source: Source,
    witness: Witness | None = None,
    manifests: Manifests | None = None,
    finished_too: bool = False,
) -> Look:
    settings = given_settings(source)
    if not source.snapshot:
        return asyncio.run(_look_live(source, settings, witness, manifests, finished_too))
    engine, pending = settings.engine_and_pending()
    workloads = manifests.workloads("default") if manifests else []
    with reading(engine.cluster):
        listed = Snapshot(source.snapshot, engine.cluster, witness).listed
    if manifests:
        manifests.add_objects(engine.cluster, "default")
    return Look(engine, pending, listed, "default", list(new_pods(workloads, engine.cluster, {}, ())))


async def _look_live(
    source: Source, given: Settings, witness: Witness | None, manifests: Manifests | None, finished_too: bool
) -> Look:
    async with connected(source.kubeconfig, context=source.context) as client:
        workloads = manifests.workloads(client.namespace) if manifests else []
        settings = await with_installed(given, source, client)
        engine, pending = settings.engine_and_pending()
        with reading(engine.cluster):
            listed = await read_cluster(client, engine.cluster, witness, finished_too)
        if why := why_pool_is_empty(engine.cluster.nodes):
            warn(why)
        dry_runs = await dry_runs_of(client, workloads)
    if manifests:
        manifests.add_objects(engine.cluster, client.namespace)
    made = new_pods(workloads, engine.cluster, dry_runs, settings.schedulers)
    return Look(engine, pending, listed, client.namespace, list(made))
