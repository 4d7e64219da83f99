"""WaitForFirstConsumer: name the pod's node on each unbound claim, then wait for the volumes."""

import asyncio
from collections.abc import Callable

from extender.actions.binder import BindFailed
from extender.cluster.state import Cluster
from extender.kube.api import Api, ApiError
from extender.kube.catalog_kinds import CLAIMS
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.model.storage import SELECTED_NODE, Claim, read_claim
from extender.placement.engine import Engine
from extender.placement.filters import volumes

PROVISION_SECONDS = 600.0  # the default timeout of kube-scheduler's VolumeBinding plugin
_POLL_SECONDS = 0.1


async def provision(
    api: Api, engine: Engine, pod_info: PodInfo, node: str, may_write: Callable[[], bool]
) -> None:
    cluster, pod = engine.cluster, pod_info.pod
    if not (names := volumes.claims_to_provision(cluster, pod)):
        return
    try:
        async with asyncio.timeout(PROVISION_SECONDS):
            for name in names:
                await _select_node(api, pod.namespace, name, node, may_write)
            await _wait_until_bound(api, cluster, pod, node, may_write)
    except TimeoutError:
        raise BindFailed(f"its volumes were not provisioned within {PROVISION_SECONDS:g} s") from None
    except ApiError as error:
        raise BindFailed(f"cannot provision its volumes: {error}") from None
    if refusals := engine.filter(pod_info, cluster.nodes.slots_of([node]), (volumes.claims,)).refusals:
        raise BindFailed(f"its new volumes do not suit {node}: {refusals[0][0].reason}")


async def _select_node(api: Api, namespace: str, name: str, node: str, may_write: Callable[[], bool]) -> None:
    raw = await api.read(CLAIMS, name, namespace)
    claim = read_claim(raw)
    if _is_on_its_way(claim, node):
        return
    if claim.selected_node or not may_write():
        raise BindFailed(f'another scheduler has taken over persistentvolumeclaim "{name}"')
    metadata = {"resourceVersion": raw["metadata"]["resourceVersion"], "annotations": {SELECTED_NODE: node}}
    await api.patch(CLAIMS, name, namespace, {"metadata": metadata})


async def _wait_until_bound(
    api: Api, cluster: Cluster, pod: Pod, node: str, may_write: Callable[[], bool]
) -> None:
    while names := [name for name in pod.footprint.claims if not _has_volume(cluster, pod.namespace, name)]:
        if pod.uid not in cluster.holds.assumed or not may_write():
            raise BindFailed("the pod is no longer ours to place")
        for name in names:
            if _is_on_its_way(cluster.catalog.claims.get(name, pod.namespace), node):
                continue
            # Either the watch is behind, or the provisioner removed the annotation to ask for another node.
            if not _is_on_its_way(read_claim(await api.read(CLAIMS, name, pod.namespace)), node):
                raise BindFailed(f'provisioning persistentvolumeclaim "{name}" for {node} failed')
        await asyncio.sleep(_POLL_SECONDS)


def _is_on_its_way(claim: Claim | None, node: str) -> bool:
    return claim is not None and (claim.bound or claim.selected_node == node)


def _has_volume(cluster: Cluster, namespace: str, name: str) -> bool:
    """The claim and its volume come through two watches, in either order."""
    claim = cluster.catalog.claims.get(name, namespace)
    return claim is not None and claim.bound and cluster.catalog.volumes.get(claim.volume) is not None
