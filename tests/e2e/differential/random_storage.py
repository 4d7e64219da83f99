"""Random storage classes, volumes, claims and attach limits."""

from tests.e2e.differential.random_pods import NODE_LABELS
from tests.harness.builders import ZONE

OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
OLD_REGION, REGION = "failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"
DRIVER_ZONES = (
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
)
_IN_TREE_PLUGINS = "kubernetes.io/aws-ebs,kubernetes.io/cinder,kubernetes.io/gce-pd"
_DRIVERS = ("disk.example.com", "ebs.csi.aws.com")
_STORAGE = "storage.k8s.io/v1"
_SIZE = {"storage": "1Gi"}


class StorageMaker:
    def __init__(self, dice, node_names, node_term):
        self._dice, self._node_names, self._node_term = dice, node_names, node_term
        self._claims = {}  # names by namespace
        self.statuses = []
        self.objects = [self._csi_node(name) for name in node_names if dice.chance(0.85)]
        self.objects += [self._class(f"late-{n}", "WaitForFirstConsumer") for n in range(4)]
        self.objects.append(self._class("early", "Immediate"))
        if dice.chance(0.3):  # made by hand, in a class that can also provision
            modes = ["ReadWriteOnce", "ReadWriteMany"]
            self.objects.append(spare := self._volume("spare", modes, storageClassName="late-0"))
            self.statuses.append((spare, {"phase": "Available"}))

    def mount(self, pod):
        """Give the pod claims, some of which other pods have too."""
        dice, namespace = self._dice, pod["metadata"]["namespace"]
        known = self._claims.setdefault(namespace, [])
        names = [
            dice.choice(known[:8]) if known and dice.chance(0.5) else self._new_claim(namespace)
            for _ in range(dice.choice((1, 1, 2)))
        ]
        pod["spec"]["volumes"] = [
            {"name": f"data-{n}", "persistentVolumeClaim": {"claimName": name}}
            for n, name in enumerate(names)
        ]

    def _new_claim(self, namespace):
        dice = self._dice
        name = f"{namespace}-{len(self._claims[namespace])}"
        self._claims[namespace].append(name)
        modes = [dice.choice(("ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"))]
        metadata = {"name": name, "namespace": namespace}
        spec = {"accessModes": modes, "resources": {"requests": _SIZE}}
        if dice.chance(0.65):
            metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            spec["volumeName"] = name
            if dice.chance(0.98):
                self.objects.append(
                    self._volume(name, modes, claimRef={"namespace": namespace, "name": name})
                )
        else:
            spec["storageClassName"] = (
                f"late-{dice.randrange(4)}" if dice.chance(0.9) else dice.choice(("early", "absent", ""))
            )
            if dice.chance(0.15):
                metadata["annotations"] = {
                    "volume.kubernetes.io/selected-node": dice.choice(self._node_names)
                }
        if dice.chance(0.98):
            claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}
            self.objects.append(claim)
        return name

    def _volume(self, name, modes, **spec):
        dice = self._dice
        spec |= {"capacity": _SIZE, "accessModes": modes}
        spec |= dice.choices(
            (
                {"csi": {"driver": dice.choice(_DRIVERS), "volumeHandle": name}},
                {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}},
                {"gcePersistentDisk": {"pdName": name}},
                {"cinder": {"volumeID": name}},
                {"nfs": {"server": "nfs.example.com", "path": "/"}},
            ),
            (12, 2, 1, 1, 2),
        )[0]
        if dice.chance(0.4):
            terms = [dice.choice((self._node_term, self._zone_term))() for _ in range(dice.choice((1, 2)))]
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
        zones = "__".join(dice.some(NODE_LABELS[ZONE], 1, 2))
        metadata = {"name": name, "labels": dice.part_of({dice.choice((ZONE, OLD_ZONE)): zones}, 0.3)}
        return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}

    def _zone_term(self):
        zone, region = self._dice.choice(((ZONE, REGION), (OLD_ZONE, OLD_REGION)))
        places = {zone: self._dice.some(NODE_LABELS[ZONE], 1, 2)} | self._dice.part_of({region: ["north"]})
        return {"matchExpressions": [{"key": k, "operator": "In", "values": v} for k, v in places.items()]}

    def _class(self, name, mode):
        dice = self._dice
        topologies = [
            {
                "matchLabelExpressions": [
                    {"key": key, "values": dice.some(NODE_LABELS[key], 1, 2)} for key in keys
                ]
            }
            for keys in dice.some(((ZONE,), ("disk",), (ZONE, "generation")), 0, 2)
        ]
        return {
            "apiVersion": _STORAGE,
            "kind": "StorageClass",
            "metadata": {"name": name},
            "provisioner": dice.choice((*_DRIVERS, *_DRIVERS, "kubernetes.io/aws-ebs")),
            "volumeBindingMode": mode,
            "allowedTopologies": topologies,
        }

    def _csi_node(self, name):
        dice = self._dice
        drivers = [
            {"name": driver, "nodeID": name}
            | dice.part_of({"allocatable": {"count": dice.randint(0, 3)}}, 0.7)
            for driver in _DRIVERS
            if dice.chance(0.9)
        ]
        # A kubelet lists the in-tree plugins whose disks it hands to a CSI driver.
        migrated = {"storage.alpha.kubernetes.io/migrated-plugins": _IN_TREE_PLUGINS}
        return {
            "apiVersion": _STORAGE,
            "kind": "CSINode",
            "metadata": {"name": name, "annotations": migrated},
            "spec": {"drivers": drivers},
        }
