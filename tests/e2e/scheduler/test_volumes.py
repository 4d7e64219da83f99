"""Late-binding volumes, with the real volume controller. The test stands in for the provisioner."""

import math

import pytest

from tests.e2e.scheduler.support import bound, wait_event
from tests.harness.builders import ZONE, built_in_pod, mounting, node
from tests.harness.waiting import wait_until

SELECTED_NODE = "volume.kubernetes.io/selected-node"
DRIVER = "disk.example.com"
SIZE = {"storage": "1Gi"}
MOUNTS = {"volumes": mounting("data")}


@pytest.fixture(scope="module")
def volume_controller(control_plane):
    process = control_plane.start_controller_manager("persistentvolume-binder")
    yield
    process.kill()


@pytest.fixture(autouse=True)
def _storage(cluster, control_plane, volume_controller):
    cluster.given(node("roomy", cpu=64, zone="a"), node("small", cpu=1, zone="b"))
    yield
    control_plane.reset(("persistentvolumeclaims", "persistentvolumes", "storageclasses"))


def create_claim(api, provisioner=DRIVER, **fields):
    late = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    api.create({"kind": "StorageClass", "metadata": {"name": "late"}, **late})
    spec = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "resources": {"requests": SIZE}}
    api.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})


def selected_node(api):
    def annotations():
        return api.get("PersistentVolumeClaim", "data")["metadata"].get("annotations", {})

    return wait_until(lambda: annotations().get(SELECTED_NODE), "a node to be selected")


def provision(api, zone):
    uid = api.get("PersistentVolumeClaim", "data")["metadata"]["uid"]
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    spec = {
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "capacity": SIZE,
        "csi": {"driver": DRIVER, "volumeHandle": uid},
        "claimRef": {"namespace": "default", "name": "data", "uid": uid},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    api.create({"kind": "PersistentVolume", "metadata": {"name": f"pvc-{uid}"}, "spec": spec})


def give_up(api):
    api.patch("PersistentVolumeClaim", "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})


def test_the_pod_keeps_its_room_and_is_bound_once_its_volume_exists_in_an_allowed_zone(cluster):
    api = cluster.api
    api.create(built_in_pod("db", cpu=1, **MOUNTS))
    api.wait_refused("db", 'persistentvolumeclaim "data" not found')

    create_claim(api, allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}])

    assert selected_node(api) == "small"
    api.create(built_in_pod("rival", nodeSelector={ZONE: "b"}))
    api.wait_refused("rival", "Insufficient cpu")
    assert bound(api) == {}
    provision(api, "b")
    assert api.wait_bound("db") == "small"


def test_a_provisioner_that_gives_up_before_the_watch_shows_its_node_gets_another_try(cluster):
    api, faults = cluster.api, cluster.proxy.faults
    create_claim(api)
    api.create(built_in_pod("db", **MOUNTS, nodeSelector={"storage": "fast"}))
    api.wait_refused("db", "node affinity/selector")
    faults.write_delay = math.inf
    api.patch("Node", "roomy", {"metadata": {"labels": {"storage": "fast"}}})
    wait_until(lambda: cluster.extender.metric("holds", state="binding"), "the pod to be assumed")
    faults.watch_delay, faults.write_delay = math.inf, 0

    assert selected_node(api) == "roomy"
    give_up(api)
    faults.watch_delay = 0

    wait_until(
        lambda: any('"data" for roomy failed' in each["message"] for each in api.list("Event")),
        "the failure to be reported",
    )
    assert selected_node(api) == "roomy"
    provision(api, "a")
    assert api.wait_bound("db") == "roomy"


def test_the_pod_follows_a_volume_that_was_made_in_another_zone(cluster):
    create_claim(cluster.api)
    cluster.api.create(built_in_pod("db", cpu="500m", **MOUNTS))
    assert selected_node(cluster.api) == "roomy"

    provision(cluster.api, "b")

    assert cluster.api.wait_bound("db") == "small"


def test_a_claim_that_needs_an_existing_volume_stays_pending_with_the_reason(cluster):
    create_claim(cluster.api, provisioner="kubernetes.io/no-provisioner")

    cluster.api.create(built_in_pod("db", **MOUNTS))

    cluster.api.wait_refused("db", "does not evaluate the choice of an existing volume")
    assert wait_event(cluster.api, "db", "FailedScheduling")["type"] == "Warning"
    assert bound(cluster.api) == {}
