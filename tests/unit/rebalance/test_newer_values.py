"""A value that we do not understand never causes an eviction, and never decides where a pod goes."""

import pytest

from extender.cluster.state import Cluster
from extender.kube.snapshot import load_objects
from extender.model.parsing.objects import objects_in
from extender.model.pod.footprint import REQUIRED
from extender.model.policy import Policy
from extender.placement.engine import Engine
from extender.rebalance.execution.revalidate import reason_to_skip
from extender.rebalance.state.census import Census
from tests.harness.builders import (
    HOSTNAME,
    WEB,
    container,
    disruption_budget,
    gpu_node,
    node,
    pod,
    tainted_node,
)
from tests.harness.in_process.planner import destinations, evicted, notes_of
from tests.unit.rebalance.support import EVERY_OLD_POD, EVERY_POD_ON_A_TAINT, HOUR, plan, resident, two_nodes

DEFRAGMENT = {"DefragmentGPUs": {}}
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
NOVEL = {"matchExpressions": [{"key": "kernel", "operator": "SemverGt", "values": ["6.1.0"]}]}
RESTARTS_ALL = {"restartPolicyRules": [{"action": "RestartAllContainers"}]}


def fragmented(*waiting, **options):
    """Two nodes with one GPU in use on each, and a Pending pod that needs a whole node."""
    replicas = [resident(f"web-{on}", on, owner="ReplicaSet/web", gpus=1, **options) for on in "ab"]
    return [gpu_node("a"), gpu_node("b"), *replicas, *(waiting or [pod("big", gpus=8)])]


@pytest.mark.parametrize(
    ("key", "value", "moves"),
    [
        (DO_NOT_DISRUPT, "2h1s", 0),
        (DO_NOT_DISRUPT, "1h30m", 1),
        (DO_NOT_DISRUPT, "2h", 1),
        (DO_NOT_DISRUPT, "false", 1),
        (DO_NOT_DISRUPT, "until Friday", 0),
        (DO_NOT_DISRUPT, "", 0),
        (SAFE_TO_EVICT, "on-completion", 0),
        (SAFE_TO_EVICT, "true", 1),
    ],
)
def test_only_plain_consent_or_a_duration_that_has_passed_ends_an_opt_out(key, value, moves):
    planned = plan(fragmented(age=2 * HOUR, annotations={key: value}), DEFRAGMENT)
    assert len(planned.moves) == moves
    assert ("it opts out" in notes_of(planned)) == (not moves)


def test_a_timed_opt_out_holds_while_the_pod_shows_no_start():
    planned = plan(fragmented(annotations={DO_NOT_DISRUPT: "1s"}, status={"startTime": None}), DEFRAGMENT)
    assert not planned.moves
    assert "it opts out" in notes_of(planned)


@pytest.mark.parametrize(("later", "skipped"), [("1h", False), ("9h", True)])
def test_an_opt_out_that_is_extended_after_planning_stops_the_move(later, skipped):
    (batch,) = plan(fragmented(annotations={DO_NOT_DISRUPT: "1h"}), DEFRAGMENT).batches
    census = Census(cluster := Cluster())
    load_objects(cluster, objects_in(fragmented(annotations={DO_NOT_DISRUPT: later})), census.witness)

    reason = reason_to_skip(Engine(cluster, Policy()), census, batch.moves[0], batch)

    assert reason == ("the pod's labels or annotations have changed" if skipped else None)


@pytest.mark.parametrize(("operator", "expected"), [("Gt", []), ("SemverGt", []), ("Lt", ["web"])])
@pytest.mark.parametrize("owner", ["ReplicaSet/web", "DaemonSet/web"])
def test_a_toleration_is_violated_only_when_we_know_so(operator, expected, owner):
    web = resident("web", owner=owner, tolerations=[{"key": "tier", "operator": operator, "value": "2"}])
    plugins = EVERY_POD_ON_A_TAINT | {"DefaultEvictor": {"evictDaemonSetPods": True}}
    assert evicted(plan([tainted_node("a", "tier", "3"), node("b"), web], plugins)) == expected


@pytest.mark.parametrize(
    ("plugin", "affinity"),
    [
        (
            {"RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [REQUIRED]}},
            {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [NOVEL]}}},
        ),
        (
            {"RemovePodsViolatingInterPodAntiAffinity": {}},
            {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": NOVEL}]}},
        ),
    ],
)
def test_an_unknown_selector_operator_is_no_violation(plugin, affinity):
    # It is not Ready and is not replaced elsewhere, so it would be evicted with no place to go.
    agent = resident("agent", owner="DaemonSet/agent", ready=False, affinity=affinity)
    plugins = plugin | {"DefaultEvictor": {"evictDaemonSetPods": True}}
    assert not plan([*two_nodes(), agent, resident("neighbour")], plugins).moves


def test_no_pod_moves_onto_a_taint_with_an_unknown_effect():
    planned = plan(
        [tainted_node("a"), tainted_node("b", effect="NoAdmit"), resident("web")], EVERY_POD_ON_A_TAINT
    )
    assert not planned.moves
    assert "does not evaluate a taint" in notes_of(planned)


@pytest.mark.parametrize(("cpu", "expected"), [(64, {}), (1, {"web": "c"})])
def test_an_unsteered_pod_stays_if_its_scheduler_might_pick_a_node_in_doubt(cpu, expected):
    nodes = tainted_node("a"), tainted_node("b", effect="NoAdmit", cpu=cpu), node("c", cpu=4)
    web = resident("web", cpu=2, schedulerName="default-scheduler")
    assert destinations(plan([*nodes, web], EVERY_POD_ON_A_TAINT)) == expected


def test_a_replacement_goes_where_its_feature_is_declared():
    able = node("c", cpu=1)
    able["status"]["declaredFeatures"] = ["RestartAllContainersOnContainerExits"]
    web = resident("web", containers=[container() | RESTARTS_ALL])
    assert destinations(plan([tainted_node("a"), node("b"), able, web], EVERY_POD_ON_A_TAINT)) == {"web": "c"}


def test_a_pending_pod_that_lacks_a_feature_does_not_speak_for_one_of_its_size():
    needy = pod("first", containers=[container(gpus=8) | RESTARTS_ALL])
    (batch,) = plan(fragmented(needy, pod("second", gpus=8)), DEFRAGMENT).batches
    assert batch.beneficiary.placed.name == "second"


def test_no_node_is_cleared_for_a_pod_that_is_not_evaluated():
    planned = plan(fragmented(pod("big", gpus=8, preemptionPolicy="Politely")), DEFRAGMENT)
    assert not planned.moves
    assert "does not evaluate the preemptionPolicy 'Politely'" in notes_of(planned)


@pytest.mark.parametrize(
    ("spec", "ready", "stays"),
    [
        ({"selector": NOVEL}, True, True),
        ({"unhealthyPodEvictionPolicy": "AfterAWhile"}, False, True),
        ({"unhealthyPodEvictionPolicy": "AfterAWhile"}, True, False),
        ({"unhealthyPodEvictionPolicy": "IfHealthyBudget"}, False, False),
    ],
)
def test_a_budget_that_we_cannot_read_protects(spec, ready, stays):
    objects = [
        *two_nodes(),
        resident("web", labels=WEB, ready=ready),
        disruption_budget("web", WEB, 5, **spec),
    ]
    planned = plan(objects, EVERY_OLD_POD)
    assert evicted(planned) == ([] if stays else ["web"])
    assert ("of a disruption budget is not evaluated" in notes_of(planned)) == stays
