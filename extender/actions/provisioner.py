"""WaitForFirstConsumer: name the pod's node on each unbound claim, then wait for the volumes."""

import asyncio
from collections.abc import Callable

from extender.actions.binder import BindFailed
from extender.kube.api import Api, ApiError
from extender.kube.catalog_kinds import CLAIMS
from extender.model.incoming import Incoming
from extender.model.storage import SELECTED_NODE, read_claim
from extender.placement import volumes
from extender.placement.engine import Engine

PROVISION_SECONDS = 600.0
_POLL_SECONDS = 0.1


async def provision(
    api: Api, engine: Engine, incoming: Incoming, node: str, may_write: Callable[[], bool]
) -> None:
    cluster, pod = engine.cluster, incoming.pod
    if not (names := volumes.claims_to_provision(cluster, pod)):
        return
    try:
        async with asyncio.timeout(PROVISION_SECONDS):
            for name in names:
                await _select_node(api, pod.namespace, name, node, may_write)
            await _wait_until_bound(engine, incoming, node, may_write)
    except TimeoutError:
        raise BindFailed(f"its volumes were not provisioned within {PROVISION_SECONDS:g} s") from None
    except ApiError as error:
        raise BindFailed(f"cannot start provisioning its volumes: {error}") from None
    if refusals := engine.judge(incoming, cluster.nodes.slots_of([node]), (volumes.claims,)).refusals:
        raise BindFailed(f"its new volumes do not suit {node}: {refusals[0][0].reason}")


async def _select_node(api: Api, namespace: str, name: str, node: str, may_write: Callable[[], bool]) -> None:
    raw = await api.read(CLAIMS, name, namespace)
    claim = read_claim(raw)
    if claim.bound or claim.selected_node == node:
        return
    if claim.selected_node or not may_write():
        raise BindFailed(f'another scheduler has taken over persistentvolumeclaim "{name}"')
    metadata = {"resourceVersion": raw["metadata"]["resourceVersion"], "annotations": {SELECTED_NODE: node}}
    await api.patch(CLAIMS, name, namespace, {"metadata": metadata})


async def _wait_until_bound(
    engine: Engine, incoming: Incoming, node: str, may_write: Callable[[], bool]
) -> None:
    cluster, pod = engine.cluster, incoming.pod
    seen_selected = set()
    while names := volumes.claims_to_provision(cluster, pod):
        if pod.uid not in cluster.holds or not may_write():
            raise BindFailed("the pod is no longer ours to place")
        for name in names:
            claim = cluster.catalog.claims.get(name, pod.namespace)
            if claim and claim.selected_node == node:
                seen_selected.add(name)
            elif not claim or claim.selected_node or name in seen_selected:
                # A provisioner removes the annotation to ask for another node.
                raise BindFailed(f'provisioning persistentvolumeclaim "{name}" for {node} failed')
        await asyncio.sleep(_POLL_SECONDS)
