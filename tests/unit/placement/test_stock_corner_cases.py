"""Corners of kube-scheduler's behaviour, with the answers that it gives."""

import pytest

from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.pod.demand import SCORED_CPU, SCORED_MEMORY
from extender.model.pod.footprint import REQUIRED
from extender.model.pod.info import read_pod_info
from extender.model.pod.record import read_pod
from extender.model.workloads.pods import new_pod
from extender.placement import rules
from extender.placement.cycle_state import CycleState
from extender.placement.scoring import resource_scores
from tests.harness.builders import HOSTNAME, container, mounting, node, pod
from tests.harness.in_process.extender import InProcessExtender

MOUNTS = mounting("data")
SCHEMAS = {"PersistentVolume": object_schema.VOLUME, "PersistentVolumeClaim": object_schema.CLAIM}


def cycle_state_of(raw, *objects):
    conformed = [
        each | conform(each, SCHEMAS[each["kind"]], "") if each["kind"] in SCHEMAS else each
        for each in objects
    ]
    extender = InProcessExtender(node("a", cpu=8, memory="8Gi"), node("b", cpu=8, memory="8Gi"), *conformed)
    cluster, policy = extender.cluster, extender.service.engine.policy
    cluster.catalog.storage_classes.mark_listed()
    cluster.catalog.namespace_labels.mark_listed()
    return CycleState(cluster, policy, read_pod_info(raw, policy), cluster.nodes.slots_of(["a", "b"]))


def verdict_on(raw, *objects):
    return rules.run_filters(cycle_state_of(raw, *objects), rules.ALL)


def stored(kind, name, phase, **spec):
    return {"kind": kind, "metadata": {"name": name}, "spec": spec, "status": {"phase": phase}}


def test_a_pod_that_names_a_node_fits_only_there():
    # The real scheduler cannot be asked: it takes such a pod to be bound already.
    verdict = verdict_on(pod("pinned", node="b"))
    assert verdict.passing.tolist() == [False, True]
    assert verdict.refusals[0][0].reason == "node(s) didn't match the requested node name"


@pytest.mark.parametrize(
    ("wanted", "promised", "has", "pending", "millicores"),
    [
        ("1", "3", "2", None, 3000),
        ("1", "2", "3", None, 3000),
        ("9", "2", "2", "Deferred", 9000),
        ("9", "2", "1", "Infeasible", 2000),
    ],
)
def test_a_resize_counts_at_its_largest_unless_it_is_infeasible(wanted, promised, has, pending, millicores):
    running = {
        "name": "main",
        "resources": {"requests": {"cpu": has}},
        "allocatedResources": {"cpu": promised},
    }
    conditions = [{"type": "PodResizePending", "reason": pending}] if pending else []
    raw = pod("p", cpu=wanted) | {"status": {"containerStatuses": [running], "conditions": conditions}}
    assert read_pod(conform(raw, object_schema.POD, "Pod")).demand["cpu"] == millicores


def test_pod_level_resources_end_the_default_charge_for_each_container():
    containers = [container(cpu=None, memory="10Mi"), container("bare", cpu=None, memory=None)]
    demand = read_pod(pod("p", containers=containers, resources={"requests": {"cpu": "2"}})).demand
    assert (demand[SCORED_CPU], demand[SCORED_MEMORY]) == (2000, 10 * 2**20)


def test_only_the_balance_score_counts_the_pod_level_resources_of_the_pod_being_placed():
    state = cycle_state_of(pod("p", cpu=2, memory="2Gi", resources={"requests": {"cpu": "6"}}))
    assert resource_scores.resource_fit(state).tolist() == [75, 75]
    assert resource_scores.balanced_allocation(state).tolist() == [75, 75]


def test_match_fields_do_not_confine_a_volume():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    volume = stored(
        "PersistentVolume", "v", "Bound", nodeAffinity={"required": {"nodeSelectorTerms": [term]}}
    )
    claim = stored("PersistentVolumeClaim", "data", "Bound", volumeName="v")
    assert verdict_on(pod("p", volumes=MOUNTS), volume, claim).passing.all()


@pytest.mark.parametrize(
    ("phase", "differences", "provisions"),
    [
        ("Available", {}, False),
        ("Available", {"claimRef": {"namespace": "default", "name": "data"}}, False),
        ("Available", {"claimRef": {"namespace": "default", "name": "other"}}, True),
        ("Available", {"capacity": {"storage": "1Gi"}}, True),
        ("Available", {"accessModes": ["ReadOnlyMany"]}, True),
        ("Available", {"storageClassName": "other"}, True),
        ("Released", {}, True),
    ],
)
def test_nothing_is_provisioned_for_a_claim_that_an_existing_volume_might_serve(
    phase, differences, provisions
):
    kind, size = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"]}, {"storage": "5Gi"}
    late = {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    verdict = verdict_on(
        pod("p", volumes=MOUNTS),
        {"kind": "StorageClass", "metadata": {"name": "late"}} | late,
        stored("PersistentVolumeClaim", "data", "Pending", **kind, resources={"requests": size}),
        stored("PersistentVolume", "spare", phase, **kind | {"capacity": size} | differences),
    )
    assert verdict.passing.all() == provisions
    assert provisions or "does not evaluate the choice of an existing volume" in verdict.refusals[0][0].reason


def test_only_a_pod_in_flight_ties_an_unprovisioned_claim_to_its_node():
    late = {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    state = cycle_state_of(
        pod("p", volumes=MOUNTS),
        {"kind": "StorageClass", "metadata": {"name": "late"}} | late,
        stored("PersistentVolumeClaim", "data", "Pending", storageClassName="late"),
        pod("started-by-hand", node="a", volumes=MOUNTS),
    )
    assert rules.run_filters(state, rules.ALL).passing.tolist() == [True, True]
    state.cluster.hold(read_pod(pod("in-flight", volumes=MOUNTS)), "b")
    assert rules.run_filters(state, rules.ALL).passing.tolist() == [False, True]


def test_an_in_tree_disk_finds_its_zone_by_the_label_of_its_csi_driver():
    old = {"key": "failure-domain.beta.kubernetes.io/zone", "operator": "In", "values": ["east"]}
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [old]}]}}
    verdict = verdict_on(
        pod("p", volumes=MOUNTS),
        node("a", labels={"topology.ebs.csi.aws.com/zone": "west"}),
        node("b", labels={"topology.ebs.csi.aws.com/zone": "east"}),
        *({"kind": "CSINode", "metadata": {"name": name}} for name in "ab"),
        stored("PersistentVolume", "v", "Bound", nodeAffinity=affinity, awsElasticBlockStore={}),
        stored("PersistentVolumeClaim", "data", "Bound", volumeName="v"),
    )
    assert verdict.passing.tolist() == [False, True]


@pytest.mark.parametrize(("holder", "passing"), [("new", [False, True]), ("old", [True, True])])
def test_a_negative_namespace_selector_covers_every_namespace_only_for_the_pod_being_placed(holder, passing):
    not_prod = {"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]}
    term = {"topologyKey": HOSTNAME, "labelSelector": {}, "namespaceSelector": not_prod}
    pods = {"new": pod("new"), "old": pod("old", node="a")}
    pods[holder]["spec"]["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
    prod = {"kind": "Namespace", "metadata": {"name": "default", "labels": {"env": "prod"}}}
    assert verdict_on(pods["new"], pods["old"], prod).passing.tolist() == passing


@pytest.mark.parametrize(("users_node", "passing"), [("a", False), ("deleted", True)])
def test_a_single_pod_claim_is_free_again_once_its_users_node_is_gone(users_node, passing):
    verdict = verdict_on(
        pod("p", volumes=MOUNTS),
        pod("user", node=users_node, volumes=MOUNTS),
        stored("PersistentVolume", "v", "Bound"),
        stored("PersistentVolumeClaim", "data", "Bound", volumeName="v", accessModes=["ReadWriteOncePod"]),
    )
    assert verdict.passing.tolist() == [passing, passing]


@pytest.mark.parametrize(
    ("field", "passing"), [("matchLabelKeys", [True, False]), ("mismatchLabelKeys", [False, True])]
)
def test_a_manifests_affinity_takes_in_its_label_keys(field, passing):
    term = {"topologyKey": HOSTNAME, "labelSelector": {}, field: ["rev"]}
    new = new_pod(pod("new", labels={"rev": "2"}, affinity={"podAntiAffinity": {REQUIRED: [term]}}))
    placed = pod("old", node="a", labels={"rev": "1"}), pod("twin", node="b", labels={"rev": "2"})
    assert verdict_on(new, *placed).passing.tolist() == passing
