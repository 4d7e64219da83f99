"""The kinds that fill the catalog, and which of all kinds each use needs."""

import logging
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from extender.cluster.catalog import Catalog, Store
from extender.cluster.changes import Change
from extender.cluster.devices import updates
from extender.cluster.state import Cluster
from extender.kube.kinds import BUDGETS, NODES, PODS, Kind, MirroredKind
from extender.model import storage
from extender.model.dra import claims
from extender.model.dra.slices import read_slice
from extender.model.dra.taint_rules import TAINT_RULE_VERSIONS, read_taint_rule
from extender.model.jobs import COSCHEDULING, VOLCANO
from extender.model.parsing import dra_schema, object_schema
from extender.model.parsing.conforming import Schema
from extender.model.parsing.documents import Json
from extender.model.pod.record import namespace_of
from extender.model.well_known_labels import NAMESPACE_NAME

log = logging.getLogger(__name__)

_Record = TypeVar("_Record")
_DRA = "resource.k8s.io/v1"
_STORAGE = "storage.k8s.io/v1"


def _stored(
    kind: Kind,
    schema: Schema,
    store: Callable[[Catalog], Store[_Record]],
    read: Callable[[Json], _Record],
    follow: Callable[[Cluster, tuple[str, str], _Record | None, _Record | None], None] | None = None,
) -> MirroredKind:
    """`follow` is told of each change to an object, with its old and its new record."""

    def key(metadata: Json) -> tuple[str, str]:
        return sys.intern(namespace_of(metadata)) if kind.namespaced else "", metadata["name"]

    def put(cluster: Cluster, raw: Json) -> bool:
        namespace, name = key(raw["metadata"])
        old, new = store(cluster.catalog).last_known(name, namespace), read(raw)
        if changed := store(cluster.catalog).put(namespace, name, new):
            announce(cluster, (namespace, name), old, new)
        return changed

    def drop(cluster: Cluster, name: Any) -> None:
        old = store(cluster.catalog).last_known(*reversed(name))
        store(cluster.catalog).drop(*name)
        announce(cluster, name, old, None)

    def announce(cluster: Cluster, name: tuple[str, str], old: _Record | None, new: _Record | None) -> None:
        if follow:
            follow(cluster, name, old, new)
        cluster.changed(Change.CATALOG)

    def mark_listed(cluster: Cluster) -> None:
        store(cluster.catalog).mark_listed()
        cluster.changed(Change.CATALOG)

    def mark_stale(cluster: Cluster, stale: bool) -> None:
        store(cluster.catalog).mark_stale(stale)
        cluster.changed(Change.CATALOG)

    return MirroredKind(
        **vars(kind),
        schema=schema,
        key=key,
        keys=lambda cluster: store(cluster.catalog).names(),
        put=put,
        drop=drop,
        mark_listed=mark_listed,
        mark_stale=mark_stale,
        optional=True,
    )


def _pod_groups(api_group: str, version: str) -> MirroredKind:
    return _stored(
        Kind("PodGroup", "podgroups", f"{api_group}/{version}"),
        object_schema.POD_GROUP,
        lambda catalog: catalog.gang_sizes[api_group],
        lambda raw: raw.get("spec", {}).get("minMember", 1),
    )


def _taint_rules(version: str) -> MirroredKind:
    return _stored(
        Kind("DeviceTaintRule", "devicetaintrules", f"resource.k8s.io/{version}", namespaced=False),
        dra_schema.TAINT_RULE,
        lambda catalog: catalog.taint_rules[version],
        read_taint_rule,
        updates.taint_rule_changed,
    )


NAMESPACES = _stored(
    Kind("Namespace", "namespaces", namespaced=False),
    object_schema.NAMESPACE,
    lambda catalog: catalog.namespace_labels,
    lambda raw: {NAMESPACE_NAME: raw["metadata"]["name"], **raw["metadata"].get("labels", {})},
)
SERVICES = _stored(
    Kind("Service", "services"),
    object_schema.SERVICE,
    lambda catalog: catalog.service_selectors,
    lambda raw: raw.get("spec", {}).get("selector", {}),
)
CLAIMS = _stored(
    Kind("PersistentVolumeClaim", "persistentvolumeclaims"),
    object_schema.CLAIM,
    lambda catalog: catalog.claims,
    storage.read_claim,
)
VOLUMES = _stored(
    Kind("PersistentVolume", "persistentvolumes", namespaced=False),
    object_schema.VOLUME,
    lambda catalog: catalog.volumes,
    storage.read_volume,
)
STORAGE_CLASSES = _stored(
    Kind("StorageClass", "storageclasses", _STORAGE, namespaced=False),
    object_schema.STORAGE_CLASS,
    lambda catalog: catalog.storage_classes,
    storage.read_storage_class,
)
CSI_NODES = _stored(
    Kind("CSINode", "csinodes", _STORAGE, namespaced=False),
    object_schema.CSI_NODE,
    lambda catalog: catalog.attach_limits,
    storage.read_attach_limits,
)
CSI_DRIVERS = _stored(
    Kind("CSIDriver", "csidrivers", _STORAGE, namespaced=False),
    object_schema.CSI_DRIVER,
    lambda catalog: catalog.tracks_capacity,
    lambda raw: raw.get("spec", {}).get("storageCapacity", False),
)
PRIORITY_CLASSES = _stored(
    Kind("PriorityClass", "priorityclasses", "scheduling.k8s.io/v1", namespaced=False),
    object_schema.PRIORITY_CLASS,
    lambda catalog: catalog.priority_classes,
    lambda raw: raw,
)
RUNTIME_CLASSES = _stored(
    Kind("RuntimeClass", "runtimeclasses", "node.k8s.io/v1", namespaced=False),
    object_schema.RUNTIME_CLASS,
    lambda catalog: catalog.runtime_classes,
    lambda raw: raw,
)
LIMIT_RANGES = _stored(
    Kind("LimitRange", "limitranges"),
    object_schema.LIMIT_RANGE,
    lambda catalog: catalog.limit_ranges,
    lambda raw: raw,
)
DEVICE_CLASSES = _stored(
    Kind("DeviceClass", "deviceclasses", _DRA, namespaced=False),
    dra_schema.DEVICE_CLASS,
    lambda catalog: catalog.device_classes,
    claims.read_device_class,
    updates.class_changed,
)
RESOURCE_SLICES = _stored(
    Kind("ResourceSlice", "resourceslices", _DRA, namespaced=False),
    dra_schema.RESOURCE_SLICE,
    lambda catalog: catalog.resource_slices,
    read_slice,
    updates.slice_changed,
)
RESOURCE_CLAIMS = _stored(
    Kind("ResourceClaim", "resourceclaims", _DRA),
    dra_schema.RESOURCE_CLAIM,
    lambda catalog: catalog.resource_claims,
    claims.read_resource_claim,
    updates.claim_changed,
)
CLAIM_TEMPLATES = _stored(
    Kind("ResourceClaimTemplate", "resourceclaimtemplates", _DRA),
    dra_schema.CLAIM_TEMPLATE,
    lambda catalog: catalog.claim_templates,
    claims.read_claim_template,
    updates.template_changed,
)

FOR_DEVICES = DEVICE_CLASSES, CLAIM_TEMPLATES, RESOURCE_SLICES, RESOURCE_CLAIMS
TAINT_RULES = tuple(map(_taint_rules, TAINT_RULE_VERSIONS))
POD_GROUPS = _pod_groups(COSCHEDULING, "v1alpha1"), _pod_groups(VOLCANO, "v1beta1")

FOR_VERBS = (
    NODES,
    PODS,
    BUDGETS,
    *TAINT_RULES,
    *FOR_DEVICES,
    NAMESPACES,
    SERVICES,
    *POD_GROUPS,
    # Room is held for a job before kube-scheduler has offered it any node.
    CLAIMS,
    VOLUMES,
)
FOR_SCHEDULING = (
    *FOR_VERBS,
    STORAGE_CLASSES,
    CSI_NODES,
    CSI_DRIVERS,
)
# A rebalancing policy may name a priority by its class.
FOR_REBALANCING = (*FOR_SCHEDULING, PRIORITY_CLASSES)
# A manifest has not been through admission, which reads the last three kinds.
FOR_TOOLS = (*FOR_SCHEDULING, PRIORITY_CLASSES, RUNTIME_CLASSES, LIMIT_RANGES)


def warn_of_unread_devices(cluster: Cluster) -> None:
    """For a command that reads once, whose answer would otherwise leave out whole nodes with no word."""
    if not cluster.catalog.resource_slices.listed and any(
        pod.resource_claims for pod in cluster.pods.values()
    ):
        log.warning(
            "pods have resource claims, but no ResourceSlices were read, so DRA's GPUs are not counted"
        )
