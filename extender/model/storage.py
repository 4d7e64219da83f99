"""Claims, volumes, storage classes and attach limits, as far as they decide a pod's node."""

from typing import NamedTuple

from extender.model.documents import Json
from extender.model.selectors import NodeTerm, Requirement, node_term

SELECTED_NODE = "volume.kubernetes.io/selected-node"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
# The old spelling of each zone label, and the one that replaced it.
ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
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


class Claim(NamedTuple):
    volume: str
    bound: bool
    storage_class: str
    selected_node: str
    single_pod: bool
    owner_uid: str
    unusable: str  # why, if it is


class Volume(NamedTuple):
    node_terms: tuple[NodeTerm, ...] | None
    zones: tuple[tuple[str, frozenset[str]], ...]
    driver: str
    handle: str


class StorageClass(NamedTuple):
    provisioner: str
    waits_for_pod: bool
    topologies: tuple[NodeTerm, ...]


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
        bound=bool(volume) and ("pv.kubernetes.io/bind-completed" in annotations or phase == "Bound"),
        storage_class=annotations.get(
            "volume.beta.kubernetes.io/storage-class", spec.get("storageClassName", "")
        ),
        selected_node=annotations.get(SELECTED_NODE, ""),
        single_pod="ReadWriteOncePod" in spec.get("accessModes", ()),
        owner_uid=owners[0] if owners else "",
        unusable="is being deleted" if "deletionTimestamp" in metadata else lost,
    )


def read_volume(raw: Json) -> Volume:
    metadata, spec = raw.get("metadata", {}), raw.get("spec", {})
    required, csi = spec.get("nodeAffinity", {}).get("required"), spec.get("csi", {})
    migrated = next((driver for source, (_, driver) in MIGRATED.items() if source in spec), "")
    labels = metadata.get("labels", {})
    return Volume(
        node_terms=None if required is None else tuple(map(node_term, required.get("nodeSelectorTerms", ()))),
        zones=tuple((key, frozenset(labels[key].split("__"))) for key in ZONE_LABELS if labels.get(key)),
        driver=csi.get("driver", migrated),
        handle=csi.get("volumeHandle", metadata.get("name", "")),
    )


def read_storage_class(raw: Json) -> StorageClass:
    def topology(term: Json) -> NodeTerm:
        expressions = term.get("matchLabelExpressions", ())
        labels = (Requirement(e.get("key", ""), "In", frozenset(e.get("values", ()))) for e in expressions)
        return NodeTerm(tuple(labels), ())

    provisioner = raw.get("provisioner") or NO_PROVISIONER
    return StorageClass(
        provisioner=dict(MIGRATED.values()).get(provisioner, provisioner),
        waits_for_pod=raw.get("volumeBindingMode") == "WaitForFirstConsumer",
        topologies=tuple(map(topology, raw.get("allowedTopologies", ()))),
    )


def read_attach_limits(csi_node: Json) -> dict[str, int]:
    drivers = csi_node.get("spec", {}).get("drivers") or ()
    return {
        d.get("name", ""): d["allocatable"]["count"] for d in drivers if "count" in d.get("allocatable", {})
    }
