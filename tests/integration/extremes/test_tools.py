"""The rebalancer and `top` beside objects that are extreme."""

import json

from prometheus_client import generate_latest

from extender.inspection.doctor import calls
from extender.kube.kinds import PODS
from extender.model.policy import Policy
from extender.placement.survey.gpu_map import Appetite, map_gpus
from extender.rebalance.planning.deletion_costs import cost_changes
from extender.telemetry.metrics import Metrics
from tests.harness.builders import HOSTNAME, ZONE, capped, gpu_node, node, pod, replicas, with_uid
from tests.harness.in_process.cli import answer
from tests.harness.in_process.extender import InProcessExtender
from tests.harness.in_process.planner import InProcessPlanner, notes_of
from tests.harness.rebalance_policies import policy_of
from tests.integration.extremes.test_limits import watch


def stranded(*things):
    (model,) = map_gpus(InProcessExtender(*things).service.engine, Appetite(0, 0))
    return {each.name: each.stranded for each in model.nodes}


def test_top_tolerates_more_taints_than_a_pod_could():
    nodes = [gpu_node(f"n{n}") for n in range(300)]
    for each in nodes:
        each["spec"]["taints"] = [{"key": each["metadata"]["name"], "effect": "NoSchedule"}]

    assert set(stranded(*nodes).values()) == {0}


def test_top_counts_cards_beside_a_pod_that_is_set_aside_as_stranded():
    odd = with_uid(pod("odd", node="a"))
    odd["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "many"}}
    extender = InProcessExtender(gpu_node("a"), gpu_node("b"))
    watch(extender.cluster, PODS).put(odd)

    (model,) = map_gpus(extender.service.engine, Appetite(0, 0))
    assert {each.name: each.stranded for each in model.nodes} == {"a": 8, "b": 0}


def test_a_pod_beyond_a_limit_is_not_evicted_for_a_taint_that_it_tolerates():
    tainted = node("a")
    tainted["spec"]["taints"] = [{"key": "k0", "effect": "NoSchedule"}]
    (odd,) = replicas("agent", ["a"], kind="DaemonSet")
    odd["spec"]["tolerations"] = [{"key": f"k{n}", "operator": "Exists"} for n in range(257)]
    policy = policy_of({"RemovePodsViolatingNodeTaints": {}}, {"evictDaemonSetPods": True})

    plan = InProcessPlanner(tainted, node("b"), odd).plan(policy)
    assert not plan.moves
    assert "the limit is 256" in notes_of(plan)


def test_the_smallest_weight_of_a_ratio_gives_the_lowest_deletion_cost():
    rule = json.dumps({"topologyKey": ZONE, "ratio": {"a": 1e-300, "b": 10**9}})
    pods = replicas("web", ["a", "b"], annotations={"kube-extender.io/spread": rule})
    survey = InProcessPlanner(node("a", zone="a"), node("b", zone="b"), *pods).survey()

    assert {each.pod.node: each.cost for each in cost_changes(survey, Policy())} == {"a": -(2**31), "b": -500}


def test_explain_names_the_pod_that_closes_the_only_node_that_would_do(tmp_path):
    odd = pod("odd", node="a", labels={f"k{n}": "" for n in range(1001)})
    pinned = pod("pinned", nodeSelector={HOSTNAME: "a"}, **capped({"app": "web"}, 1))
    (path := tmp_path / "cluster.json").write_text(json.dumps([node("b"), node("a"), odd, pinned]))

    (miss,) = answer("explain", "pinned", "--snapshot", path)["pods"][0]["nearestMiss"]
    assert (miss["node"], miss["detail"]) == ("a", "default/odd is too large or cannot be read")


def test_doctor_reports_what_the_extender_cannot_read():
    metrics = Metrics()
    assert [each.status for each in calls._findings([generate_latest(metrics.registry).decode()])][1:] == []

    metrics.cache_kind_stale.labels("namespaces").set(1)
    metrics.cache_kind_stale.labels("services").set(0)
    metrics.cache_set_aside.labels("pods").set(2)
    _, stale, set_aside = calls._findings([generate_latest(metrics.registry).decode()])
    assert (stale.status, set_aside.status) == ("fault", "warning")
    assert "cannot watch namespaces, so" in stale.text
