"""Where a pod's volumes let it run: node affinity, zones, allowed topologies and attach limits."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from extender.cluster.arrays import Mask
from extender.cluster.catalog import Store
from extender.cluster.nodes import NodeTable
from extender.cluster.state import Cluster
from extender.model.pod.record import CLAIMS, Pod
from extender.model.storage import NO_PROVISIONER, ZONE_LABELS, Claim, Volume
from extender.placement.cycle_state import CycleState
from extender.placement.filters.node_match import matches_any_term
from extender.placement.rule import Refusal, Refusals, Scope, Status, Wakes, rule, when

_Attachment: TypeAlias = tuple[str, str]  # driver, volume
_CANNOT_PROVISION = Refusal("node(s) didn't find available persistent volumes to bind")
_CLAIM_IN_USE = "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"


def claims_to_provision(cluster: Cluster, pod: Pod) -> list[str]:
    claims = cluster.catalog.claims.within(pod.namespace)
    return [name for name in pod.footprint.claims if name not in claims or not claims[name].bound]


def _wakes(state: CycleState) -> Wakes:
    return when(state.pod_info.pod.footprint.claims, Wakes.OTHER_NODES | Wakes.CATALOG)


@rule(Scope.STOCK, wakes=_wakes, needs_catalog=True)
def claims(state: CycleState) -> Refusals:
    pod, catalog = state.pod_info.pod, state.cluster.catalog
    for name in pod.footprint.claims:
        claim = catalog.claims.get(name, pod.namespace)
        if problem := _problem(state, name, claim):
            yield problem, state.everywhere()
        elif claim:
            yield from _claim_refusals(state, name, claim)


@rule(Scope.STOCK, wakes=_wakes, needs_catalog=True)
def attach_limits(state: CycleState) -> Refusals:
    cluster, pod = state.cluster, state.pod_info.pod
    wanted = _attachments(cluster, [pod])
    if not wanted:
        return
    refused = ~state.everywhere()
    limits, names = cluster.catalog.attach_limits.within(), cluster.nodes.names
    # A node's number of claims bounds its attachments, so most nodes pass without a walk over their pods.
    in_use, wanted_by_driver = state.requested(CLAIMS), Counter(driver for driver, _ in wanted)
    at_most = in_use + len(wanted)
    for position, (slot, bound) in enumerate(zip(state.slots.tolist(), at_most.tolist(), strict=True)):
        by_driver = limits.get(names[slot])
        if by_driver and bound > min(by_driver.values()):
            attached = _attachments(cluster, cluster.assumed.pods_on(slot)) if in_use[position] else set()
            refused[position] = _exceeds(by_driver, attached, wanted, wanted_by_driver)
    yield Refusal("node(s) exceed max volume count", Status.RESOLVABLE), refused


def _exceeds(
    limits: dict[str, int], attached: set[_Attachment], wanted: set[_Attachment], by_driver: Counter[str]
) -> bool:
    """Only a driver that would have to attach one more can be over its limit."""
    for driver, limit in limits.items():
        there = [each for each in attached if each[0] == driver]
        new = by_driver[driver] - len(wanted.intersection(there))
        if new and len(there) + new > limit:
            return True
    return False


def _problem(state: CycleState, name: str, claim: Claim | None) -> Refusal | None:
    """What keeps the pod off every node."""
    catalog = state.cluster.catalog
    if claim is None:
        return _absent(f'persistentvolumeclaim "{name}"', catalog.claims, "claims")
    if catalog.attach_limits.stale:
        return _absent(f'the attach limit for claim "{name}"', catalog.attach_limits, "CSINodes")
    if claim.unusable:
        return Refusal(f'persistentvolumeclaim "{name}" {claim.unusable}')
    if name in state.pod_info.own_claims and claim.owner_uid != state.pod_info.pod.uid:
        return Refusal(f'persistentvolumeclaim "{name}" was not created for this pod')
    if not claim.bound:
        return _provisioning_problem(state, name, claim)
    if not catalog.volumes.get(claim.volume):
        return _absent(f'persistentvolume "{claim.volume}"', catalog.volumes, "volumes")
    return None


def _provisioning_problem(state: CycleState, name: str, claim: Claim) -> Refusal | None:
    catalog = state.cluster.catalog
    storage_class = catalog.storage_classes.get(claim.storage_class)
    if claim.storage_class and not catalog.storage_classes.listed:
        return _absent(f'storageclass "{claim.storage_class}"', catalog.storage_classes, "storage classes")
    if claim.volume or not storage_class or not storage_class.waits_for_pod:
        return Refusal("pod has unbound immediate PersistentVolumeClaims")
    if storage_class.provisioner == NO_PROVISIONER or _has_offer(state, name, claim):
        return _needs("the choice of an existing volume", name)
    if catalog.tracks_capacity.stale:
        return _absent(f'the driver for claim "{name}"', catalog.tracks_capacity, "CSIDrivers")
    if catalog.tracks_capacity.get(storage_class.provisioner):
        return _needs("CSI storage capacity", name)
    return None


def _absent(what: str, store: Store[Any], plural: str) -> Refusal:
    status = Status.UNRESOLVABLE if store.listed else Status.NOT_EVALUATED
    return Refusal(f"{what} {store.absence(plural)}", status)


def _needs(what: str, claim: str) -> Refusal:
    reason = f'kube-extender does not evaluate {what}, which claim "{claim}" needs'
    return Refusal(reason, Status.NOT_EVALUATED)


def _has_offer(state: CycleState, name: str, claim: Claim) -> bool:
    """kube-scheduler would sooner bind an existing volume, which may hold data, than provision one."""
    volumes = state.cluster.catalog.volumes.within().values()
    full_name = f"{state.pod_info.pod.namespace}/{name}"
    return not claim.selected_node and any(
        volume.offer and volume.offer.might_serve(full_name, claim) for volume in volumes
    )


def _claim_refusals(state: CycleState, name: str, claim: Claim) -> Refusals:
    cluster, catalog = state.cluster, state.cluster.catalog
    users = cluster.assumed.index.using_claim(state.pod_info.pod.namespace, name)
    if claim.single_pod and any(cluster.nodes.get(user.node) for user in users):
        yield Refusal(_CLAIM_IN_USE, Status.RESOLVABLE), state.everywhere()
    if claim.bound and (volume := catalog.volumes.get(claim.volume)):
        yield from _volume_refusals(state, volume)
    elif storage_class := catalog.storage_classes.get(claim.storage_class):
        # A pod that is placed but not yet bound has chosen for every pod that shares the claim.
        held_on = (user.node for user in users if not _is_bound(cluster, user))
        if chosen := claim.selected_node or next(held_on, ""):
            yield _CANNOT_PROVISION, state.slots != cluster.nodes.slot_of(chosen)
        if storage_class.topologies:
            yield _CANNOT_PROVISION, ~matches_any_term(cluster.nodes, storage_class.topologies, state.slots)


def _is_bound(cluster: Cluster, pod: Pod) -> bool:
    watched = cluster.pods.get(pod.uid)
    return bool(watched and watched.node)


def _volume_refusals(state: CycleState, volume: Volume) -> Refusals:
    nodes, slots, reachable = state.cluster.nodes, state.slots, state.everywhere()
    if volume.node_terms is not None:
        reachable = matches_any_term(nodes, volume.node_terms, slots)
    if volume.migrated_terms is not None:
        with_csi = _has_csi_node(nodes, state.cluster.catalog.attach_limits)[slots]
        reachable = np.where(with_csi, matches_any_term(nodes, volume.migrated_terms, slots), reachable)
    yield Refusal("node(s) didn't match PersistentVolume's node affinity"), ~reachable
    for key, zones in volume.zones:
        yield Refusal("node(s) had no available volume zone"), _outside_zones(state, key, zones)


def _has_csi_node(nodes: NodeTable, csi_nodes: Store[Any]) -> Mask:
    names = csi_nodes.within()
    return nodes.remembered(("CSI", csi_nodes.version), lambda: np.array([n in names for n in nodes.names]))


def _outside_zones(state: CycleState, key: str, zones: frozenset[str]) -> Mask:
    """A node with no zone label at all is taken to be in a cluster that has one zone."""
    label, slots = state.cluster.nodes.label, state.slots
    zoned: Mask = np.logical_or.reduce([label(each).has_value(slots) for each in ZONE_LABELS])
    own, equivalent = label(key), label(ZONE_LABELS[key])
    inside = np.where(own.has_value(slots), own.among(zones, slots), equivalent.among(zones, slots))
    return zoned & np.logical_not(inside)


def _attachments(cluster: Cluster, pods: Iterable[Pod]) -> set[_Attachment]:
    """One for each distinct volume, including those yet to be provisioned."""
    catalog, found = cluster.catalog, set()
    for pod in pods:
        for name in pod.footprint.claims:
            if not (claim := catalog.claims.get(name, pod.namespace)):
                continue
            if volume := catalog.volumes.get(claim.volume):
                found.add((volume.driver, volume.handle))
            elif storage_class := catalog.storage_classes.get(claim.storage_class):
                found.add((storage_class.provisioner, f"{pod.namespace}/{name}"))
    return found
