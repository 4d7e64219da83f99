"""Claims, volumes, storage classes and attach limits, as far as they decide a pod's node."""

from typing import NamedTuple

from extender.model.parsing.documents import Json
from extender.model.parsing.quantity import amount_of
from extender.model.parsing.unknown_values import unknown_value
from extender.model.selectors import Labels, NodeTerm, Requirement, Selector, node_term, unknown_operator
from extender.model.well_known_labels import ZONE

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_REGION, _OLD_REGION = "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"
# Every spelling of the zone and region labels, with the present one.
ZONE_LABELS = {ZONE: ZONE, _REGION: _REGION, _OLD_ZONE: ZONE, _OLD_REGION: _REGION}
# In-tree disks are attached by a CSI driver, against its limit: volume source -> (provisioner, driver).
MIGRATED = {
    "awsElasticBlockStore": ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "azureDisk": ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "cinder": ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    "gcePersistentDisk": ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "portworxVolume": ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
    "vsphereVolume": ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
}
INLINE_DISKS = (*MIGRATED, "iscsi", "rbd")
# The label by which the driver knows the zone of such a disk.
_DRIVER_ZONES = {
    "ebs.csi.aws.com": "topology.ebs.csi.aws.com/zone",
    "cinder.csi.openstack.org": "topology.cinder.csi.openstack.org/zone",
    "pd.csi.storage.gke.io": "topology.gke.io/zone",
}
_ANY_NAME = (Requirement("metadata.name", "NotIn"),)


class Claim(NamedTuple):
    volume: str
    bound: bool
    storage_class: str
    selected_node: str
    access_modes: frozenset[str]
    size: int
    owner_uid: str
    unusable: str  # why, if it is

    @property
    def single_pod(self) -> bool:
        return "ReadWriteOncePod" in self.access_modes


class FreeVolume(NamedTuple):
    """What a volume that no claim has yet can give."""

    storage_class: str
    access_modes: frozenset[str]
    size: int
    kept_for: str  # namespace/name, if for one claim only

    def might_serve(self, full_name: str, claim: Claim) -> bool:
        return (
            self.storage_class == claim.storage_class
            and self.kept_for in ("", full_name)
            and self.access_modes >= claim.access_modes
            and self.size >= claim.size
        )


class Volume(NamedTuple):
    node_terms: tuple[NodeTerm, ...] | None
    migrated_terms: tuple[NodeTerm, ...] | None  # in their place, on a node that has a CSINode
    zones: tuple[tuple[str, frozenset[str]], ...]
    driver: str
    handle: str
    offer: FreeVolume | None
    unevaluated: str | None


class StorageClass(NamedTuple):
    provisioner: str
    waits_for_pod: bool
    topologies: tuple[NodeTerm, ...]
    unevaluated: str | None


def read_claim(raw: Json) -> Claim:
    metadata, spec = raw.get("metadata", {}), raw.get("spec", {})
    annotations, volume = metadata.get("annotations", {}), spec.get("volumeName", "")
    owners = [
        owner.get("uid", "") for owner in metadata.get("ownerReferences", ()) if owner.get("controller")
    ]
    phase = raw.get("status", {}).get("phase")
    lost = "has lost its volume" if phase == "Lost" else ""
    return Claim(
        volume=volume,
        bound=bool(volume) and (BIND_COMPLETED in annotations or phase == "Bound"),
        storage_class=annotations.get(BETA_CLASS, spec.get("storageClassName", "")),
        selected_node=annotations.get(SELECTED_NODE, ""),
        access_modes=frozenset(spec.get("accessModes", ())),
        size=_size(spec.get("resources", {}).get("requests", {})),
        owner_uid=owners[0] if owners else "",
        unusable="is being deleted" if "deletionTimestamp" in metadata else lost,
    )


def read_volume(raw: Json) -> Volume:
    metadata, spec = raw.get("metadata", {}), raw.get("spec", {})
    required, csi = spec.get("nodeAffinity", {}).get("required"), spec.get("csi", {})
    migrated = next((driver for source, (_, driver) in MIGRATED.items() if source in spec), "")
    labels = metadata.get("labels", {})
    terms = None if required is None else tuple(map(_by_labels, required.get("nodeSelectorTerms", ())))
    driver_zone = _DRIVER_ZONES.get(migrated)
    return Volume(
        node_terms=terms,
        migrated_terms=_migrated(terms or (), labels, driver_zone) if driver_zone else None,
        zones=tuple((key, frozenset(labels[key].split("__"))) for key in ZONE_LABELS if labels.get(key)),
        driver=csi.get("driver", migrated),
        handle=csi.get("volumeHandle", metadata.get("name", "")),
        offer=_offer(spec) if raw.get("status", {}).get("phase") == "Available" else None,
        unevaluated=unknown_operator(*(term.labels for term in terms or ())),
    )


def _by_labels(raw: Json) -> NodeTerm:
    """Kubernetes matches a volume against a node's labels alone, and takes any matchFields as met."""
    term = node_term(raw)
    return NodeTerm(term.labels, _ANY_NAME) if term.names else term


def _migrated(terms: tuple[NodeTerm, ...], labels: Labels, driver_zone: str) -> tuple[NodeTerm, ...] | None:
    """An in-tree disk's affinity, with its zone under the driver's label. It may still use the old labels."""
    requirements = [requirement for term in terms for requirement in term.labels]
    spellings = (
        keys for keys in ({each.key for each in requirements}, labels) if {ZONE, _OLD_ZONE} & {*keys}
    )
    zone = ZONE if ZONE in next(spellings, (ZONE,)) else _OLD_ZONE
    renamed = {_OLD_REGION: _REGION} if zone == _OLD_ZONE else {}
    added: Selector = ()
    if any(each.key == zone and each.values for each in requirements):
        renamed[zone] = driver_zone
    elif labels.get(zone):
        added = (Requirement(driver_zone, "In", frozenset(labels[zone].split("__"))),)
    elif not terms:
        return None
    return tuple(
        NodeTerm(
            (*(each._replace(key=renamed.get(each.key, each.key)) for each in term.labels), *added),
            term.names,
        )
        for term in terms or (NodeTerm((), ()),)
    )


def _offer(spec: Json) -> FreeVolume:
    claim = spec.get("claimRef")
    return FreeVolume(
        storage_class=spec.get("storageClassName", ""),
        access_modes=frozenset(spec.get("accessModes", ())),
        size=_size(spec.get("capacity", {})),
        kept_for=f"{claim.get('namespace', '')}/{claim.get('name', '')}" if claim else "",
    )


def _size(resources: Json) -> int:
    return amount_of("storage", resources.get("storage", "0"))


def read_storage_class(raw: Json) -> StorageClass:
    def topology(term: Json) -> NodeTerm:
        expressions = term.get("matchLabelExpressions", ())
        labels = (Requirement(e.get("key", ""), "In", frozenset(e.get("values", ()))) for e in expressions)
        return NodeTerm(tuple(labels), ())

    provisioner = raw.get("provisioner") or NO_PROVISIONER
    return StorageClass(
        provisioner=dict(MIGRATED.values()).get(provisioner, provisioner),
        waits_for_pod=raw.get("volumeBindingMode", "") not in ("", "Immediate"),
        topologies=tuple(map(topology, raw.get("allowedTopologies", ()))),
        unevaluated=unknown_value(raw, "volumeBindingMode", ("Immediate", "WaitForFirstConsumer")),
    )


def read_attach_limits(csi_node: Json) -> dict[str, int]:
    drivers = csi_node.get("spec", {}).get("drivers") or ()
    return {
        d.get("name", ""): d["allocatable"]["count"] for d in drivers if "count" in d.get("allocatable", {})
    }
