"""LowNodeUtilization and HighNodeUtilization, and the planner's rules that they show."""

import pickle

import pytest

from extender.cluster.state import Cluster
from extender.kube.usage import METRIC_RESOURCE, Usage
from extender.model.pod.footprint import PREFERRED
from extender.rebalance.planning import turn
from extender.rebalance.planning.planner import plan_round
from tests.harness.builders import (
    GPU,
    NO_SCHEDULE,
    app_budget,
    gpu_node,
    node,
    preferred_nodes,
    replica_of,
    replicas,
)
from tests.harness.in_process.planner import InProcessPlanner, evicted, notes_of, routes
from tests.harness.rebalance_policies import policy_of
from tests.harness.share_builders import shared_node, tenant

PACKING = {"scoring": {"strategy": "MostAllocated"}}
METRICS_SERVER = {"metricsProviders": [{"source": "KubernetesMetrics"}]}
MEASURED = {"metricsUtilization": {"source": "KubernetesMetrics"}}


def nodes(*names, **options):
    """With ten CPUs, so that a pod of one CPU is 10%."""
    return [node(name, cpu=10, **options) for name in names]


def low(under=20, over=50, resource="cpu", **args):
    return {
        "LowNodeUtilization": {"thresholds": {resource: under}, "targetThresholds": {resource: over}} | args
    }


def high(**thresholds):
    return {"HighNodeUtilization": {"thresholds": thresholds or {"cpu": 20}}}


@pytest.mark.parametrize("steered", [True, False])
def test_low_gives_an_empty_node_load_until_the_source_meets_its_target(steered):
    planner = InProcessPlanner(*nodes("a", "b"), *replicas("web", "a" * 8, cpu=1), steered=steered)
    plan = planner.plan(policy_of(low()))
    assert routes(plan) == {("a", "b"): 3}
    assert {move.steered for move in plan.moves} == {steered}
    assert plan.moves[0].reason == "cpu is at 80%, over the target of 50%"
    planner.apply(plan)
    assert not planner.plan(policy_of(low())).moves


def test_low_takes_no_destination_over_its_target():
    planner = InProcessPlanner(*nodes("a", "b", "c"), *replicas("web", "aaaabbbbc", cpu=2))
    plan = planner.plan(policy_of(low()))
    assert [move.to for move in plan.moves] == ["c"]
    assert "no node that would help has room" in notes_of(plan)


def test_one_try_tells_that_a_tainted_node_takes_none_of_a_controllers_pods():
    tolerant = replicas("zoo", "a", cpu=1, tolerations=[{"operator": "Exists"}])
    planner = InProcessPlanner(
        *nodes("a"), *nodes("b", taints=NO_SCHEDULE), *replicas("web", "a" * 7, cpu=1), *tolerant
    )
    plan = planner.plan(policy_of(low()))
    assert sorted(evicted(plan)) == ["zoo-0"]
    assert "default/web-0: no node that would help takes it (node(s) had untolerated taint(s))" in notes_of(
        plan
    )


def test_a_plugin_gives_up_on_a_controller_after_three_pods():
    planner = InProcessPlanner(
        *nodes("a", "b"), *replicas("web", "a" * 8, cpu=1), *replicas("cache", "b", memory="128Gi")
    )
    assert "default/web-0 and 2 more: no node that would help takes it" in notes_of(
        planner.plan(policy_of(low()))
    )


def test_low_moves_only_pods_that_ease_what_is_over_and_the_lowest_priority_first():
    planner = InProcessPlanner(
        gpu_node("a"),
        gpu_node("b"),
        *replicas("cpu-only", "aa", priority=-1),
        *replicas("dear", "aaaa", gpus=1, priority=5),
        *replicas("plain", "aa", gpus=1),
    )
    assert sorted(evicted(planner.plan(policy_of(low(resource=GPU))))) == ["plain-0", "plain-1"]


@pytest.mark.parametrize(
    ("layout", "args", "note"),
    [
        ("aaaaaaaabbb", {}, "no node is under the thresholds"),
        ("aab", {}, "every node is under the thresholds"),
        ("aaaaa", {}, "no node is over the targets"),
        ("aaaaaaaa", {"numberOfNodes": 1}, "numberOfNodes is 1"),
        ("aaaaaaaa", {"evictionLimits": {"node": 0}}, "evictionLimits.node allows no more than 0"),
        ("aaaaaaaa", {"evictableNamespaces": {"exclude": ["default"]}}, "no pod needs to go"),
    ],
)
def test_low_says_why_it_does_nothing(layout, args, note):
    plan = InProcessPlanner(*nodes("a", "b"), *replicas("web", layout, cpu=1)).plan(policy_of(low(**args)))
    assert not plan.moves
    assert note in notes_of(plan)


def test_deviation_is_from_the_mean_of_the_nodes_that_have_the_resource():
    planner = InProcessPlanner(
        *map(gpu_node, "abc"), *nodes("x", "y"), *replicas("web", "aaaaaaabbbbc", gpus=1)
    )
    plan = planner.plan(policy_of(low(15, 15, GPU, useDeviationThresholds=True)))
    assert routes(plan) == {("a", "c"): 2}
    assert plan.moves[0].reason.endswith("over the target of 65%")


def test_low_relieves_a_cordoned_node_and_never_fills_one():
    planner = InProcessPlanner(
        *nodes("a", "b", unschedulable=True), *nodes("c"), *replicas("web", "aaaaaaac", cpu=1)
    )
    assert routes(planner.plan(policy_of(low()))) == {("a", "c"): 2}


def test_nodes_that_are_unready_or_not_selected_take_no_part():
    unready, *others = nodes("b", "a", "c", labels={"pool": "x"})
    unready["status"]["conditions"][0]["status"] = "Unknown"
    planner = InProcessPlanner(unready, *others, *nodes("d", "e"), *replicas("web", "aaaaaaceeeeeeee", cpu=1))
    assert routes(planner.plan(policy_of(low(), nodeSelector="pool=x"))) == {("a", "c"): 1}


def test_eviction_limits_count_for_each_source_node():
    planner = InProcessPlanner(*nodes(*"abcd"), *replicas("web", "a" * 9 + "b" * 9, cpu=1))
    plan = planner.plan(policy_of(low(evictionLimits={"node": 2})))
    assert sorted(move.pod.node for move in plan.moves) == ["a", "a", "b", "b"]


def test_measured_usage_counts_in_place_of_requests():
    usage = Usage(
        {"a": {"cpu": 9000}, "b": {"cpu": 1000}},
        {"default/web-0": {"cpu": 0}, "default/web-1": {"cpu": 5000}, "default/web-2": {"cpu": 4000}},
    )
    planner = InProcessPlanner(
        *nodes(*"abc"), *replicas("web", "aaa"), *replicas("idle", "b", cpu=9), usage={"": usage}
    )
    plan = planner.plan(policy_of(low(**MEASURED), **METRICS_SERVER))
    assert [(move.pod.name, move.to) for move in plan.moves] == [("web-2", "b")]
    assert "1 node(s) have no usage sample" in notes_of(plan)


@pytest.mark.parametrize("is_measured", [False, True])
def test_a_terminating_pod_is_no_load(is_measured):
    pods = replicas("web", "a" * 6, cpu=1)
    usage = Usage({"a": {"cpu": 6000}, "b": {"cpu": 0}}, {})
    policy = policy_of(low(**MEASURED), **METRICS_SERVER) if is_measured else policy_of(low())
    assert len(InProcessPlanner(*nodes("a", "b"), *pods, usage={"": usage}).plan(policy).moves) == 1

    pods[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert InProcessPlanner(*nodes("a", "b"), *pods, usage={"": usage}).plan(policy).moves == []


def test_unknown_usage_moves_nothing():
    planner = InProcessPlanner(*nodes("a", "b"), *replicas("web", "a" * 8, cpu=1), usage={"": "status 503"})
    plan = planner.plan(policy_of(low(**MEASURED), **METRICS_SERVER))
    assert (plan.moves, plan.notes) == ([], ["LowNodeUtilization: real usage is not known: status 503"])


@pytest.mark.parametrize(("limits", "moves"), [({}, 1), ({"node": 9}, 4)])
def test_prometheus_charges_each_pod_an_even_part(limits, moves):
    usage = Usage({"a": {METRIC_RESOURCE: 0.9}, "b": {METRIC_RESOURCE: 0.0}}, {})
    planner = InProcessPlanner(*nodes("a", "b"), *replicas("web", "a" * 9), usage={"load": usage})
    source = {"source": "Prometheus", "prometheus": {"query": "load"}}
    plugins = low(resource=METRIC_RESOURCE, metricsUtilization=source, evictionLimits=limits)
    providers = [{"source": "Prometheus", "prometheus": {"url": "http://127.0.0.1:9"}}]
    assert routes(planner.plan(policy_of(plugins, metricsProviders=providers))) == {("a", "b"): moves}


def test_other_plugins_respect_measured_targets_and_their_moves_count_as_usage():
    usage = Usage(
        {"a": {"cpu": 6000}, "b": {"cpu": 4500}, "c": {"cpu": 0}},
        {f"default/web-{n}": {"cpu": 1000} for n in range(3)},
    )
    planner = InProcessPlanner(*nodes(*"abc"), *replicas("web", "aaa"), usage={"": usage})
    plan = planner.plan(policy_of({"RemoveDuplicates": {}} | low(**MEASURED), **METRICS_SERVER))
    assert [(move.plugin, move.to) for move in plan.moves] == [("RemoveDuplicates", "c")]


def test_a_pod_is_not_moved_to_a_node_that_it_likes_less():
    pods = replicas("web", "a" * 8, cpu=1, affinity=preferred_nodes("disk", "ssd"))
    plan = InProcessPlanner(*nodes("a", labels={"disk": "ssd"}), *nodes("b"), *pods).plan(policy_of(low()))
    assert not plan.moves
    assert "suits its preferences less" in notes_of(plan)


def test_an_unsteered_pod_stays_if_its_scheduler_would_send_it_back():
    objects = [*nodes("a", "b"), *(pod for n in range(8) for pod in replicas(f"app{n}", "a", cpu=1))]
    plan = InProcessPlanner(*objects, steered=False, config=PACKING).plan(policy_of(low()))
    assert not plan.moves
    assert "would not pick a node that helps" in notes_of(plan)
    assert routes(InProcessPlanner(*objects, config=PACKING).plan(policy_of(low()))) == {("a", "b"): 3}


def test_an_unsteered_pod_stays_if_a_node_tied_for_first_place_would_not_help():
    pods = replicas("web", "a" * 8, cpu=1)
    planner = InProcessPlanner(*nodes("a", "b", labels={"pool": "x"}), *nodes("c"), *pods, steered=False)
    assert not planner.plan(policy_of(low(), nodeSelector="pool=x")).moves
    assert len(planner.plan(policy_of(low())).moves) == 3


def test_an_unsteered_pod_is_not_promised_a_shared_card():
    pods = [replica_of(tenant(f"web-{n}", "a-0", 4096, cpu=3), "web") for n in range(2)]
    objects = [shared_node("a", cpu=10), shared_node("b", cpu=10), *pods]
    plan = InProcessPlanner(*objects, shared_gpus=True, steered=False).plan(policy_of(low()))
    assert not plan.moves
    assert "shared card" in notes_of(plan)
    assert routes(InProcessPlanner(*objects, shared_gpus=True).plan(policy_of(low()))) == {("a", "b"): 1}


@pytest.mark.parametrize(
    "second",
    [{"RemovePodsViolatingNodeTaints": {}}, {"RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 1}}],
)
def test_no_move_counts_on_room_that_another_has_yet_to_free(second):
    """The first plugin frees b, which is the only place for the pod on a."""
    preference = preferred_nodes("kubernetes.io/hostname", "c")
    [restless] = replicas("second", "a", cpu=9, nodeSelector={"disk": "ssd"})
    restless["status"] = {"containerStatuses": [{"name": "main", "restartCount": 9}]}
    planner = InProcessPlanner(
        *nodes("a", taints=NO_SCHEDULE),
        *nodes("b", labels={"disk": "ssd"}),
        *nodes("c"),
        *replicas("first", "b", cpu=9, affinity=preference),
        restless,
    )
    policy = policy_of({"RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [PREFERRED]}} | second)
    plan = planner.plan(policy)
    assert routes(plan) == {("b", "c"): 1}
    planner.apply(plan)
    assert routes(planner.plan(policy)) == {("a", "b"): 1}


@pytest.mark.parametrize(("steered", "config"), [(True, None), (False, PACKING)])
def test_high_empties_a_node_that_stays_empty(steered, config):
    pods = [
        *replicas("big", "b", cpu=6, memory="80Gi"),
        *replicas("one", "a", cpu=1),
        *replicas("two", "a", cpu=1),
    ]
    planner = InProcessPlanner(*nodes(*"abc"), *pods, steered=steered, config=config)
    plan = planner.plan(policy_of(high()))
    assert routes(plan) == {("a", "b"): 2}
    planner.apply(plan)
    assert not planner.plan(policy_of(high())).moves


def test_high_is_idle_when_an_unsteered_scheduler_spreads():
    planner = InProcessPlanner(
        *nodes("a", "b"), *replicas("big", "b", cpu=6), *replicas("web", "a", cpu=1), steered=False
    )
    assert not planner.plan(policy_of(high())).moves


def test_gpu_thresholds_leave_pods_with_no_gpu_alone():
    pods = [*replicas("web", "abbbb", gpus=1), *replicas("cpu-only", "ax")]
    plan = InProcessPlanner(gpu_node("a"), gpu_node("b"), *nodes("x"), *pods).plan(
        policy_of(high(**{GPU: 25}))
    )
    assert [(move.pod.name, move.to) for move in plan.moves] == [("web-0", "b")]


@pytest.mark.parametrize(
    ("others", "note"),
    [
        (replicas("big", "b", cpu=4), "Insufficient cpu"),
        ([app_budget("web", 0)], "its node cannot be emptied"),
    ],
)
def test_high_moves_none_of_a_nodes_pods_unless_all_can_go(others, note):
    pods = [*replicas("base", "b", cpu=5), *replicas("web", "a", cpu=1), *replicas("api", "a", cpu=1)]
    plan = InProcessPlanner(*nodes("a", "b"), *pods, *others).plan(policy_of(high()))
    assert not plan.moves
    assert note in notes_of(plan)


@pytest.mark.parametrize("evictor", [{}, {"evictDaemonSetPods": True}])
def test_a_daemon_does_not_keep_a_node_from_being_emptied(evictor):
    pods = [*replicas("big", "b", cpu=6), *replicas("web", "a", cpu=1), *replicas("agent", "ab", "DaemonSet")]
    assert sorted(evicted(InProcessPlanner(*nodes("a", "b"), *pods).plan(policy_of(high(), evictor)))) == [
        "web-0"
    ]


def test_high_drains_a_cordoned_node_and_never_fills_one():
    pods = [*replicas("big", "bc", cpu=6), *replicas("web", "a", cpu=1)]
    planner = InProcessPlanner(*nodes("a", "b", unschedulable=True), *nodes("c"), *pods)
    assert routes(planner.plan(policy_of(high()))) == {("a", "c"): 1}


def test_a_node_that_a_budget_leaves_half_emptied_keeps_the_room_for_the_rest():
    pods = [*replicas("big", "c", cpu=8), *replicas("web", "aa", cpu=1), *replicas("api", "b", cpu=1)]
    planner = InProcessPlanner(
        *nodes(*"abc"), *pods, *replicas("agent", "b", "DaemonSet", cpu=2), app_budget("web", 1)
    )
    policy = policy_of(high(cpu=30))
    for _ in range(2):
        plan = planner.plan(policy)
        assert routes(plan) == {("a", "c"): 1}
        planner.apply(plan)


def test_high_does_not_empty_a_node_that_an_earlier_plugin_is_filling():
    planner = InProcessPlanner(
        *nodes("a", labels={"disk": "ssd"}),
        *nodes("b"),
        *nodes("c", taints=NO_SCHEDULE),
        *replicas("big", "b", cpu=6),
        *replicas("web", "a", cpu=1),
        *replicas("db", "c", cpu=1, nodeSelector={"disk": "ssd"}),
    )
    assert sorted(evicted(planner.plan(policy_of({"RemovePodsViolatingNodeTaints": {}} | high())))) == [
        "db-0"
    ]


def test_replicas_that_failed_only_for_want_of_room_for_all_do_not_stop_their_controller():
    crowded = [pod for on in "abc" for pod in replicas(f"pair-{on}", on, cpu="1500m")]
    pods = [*replicas("big", "e", cpu=8), *crowded, *replicas("web", "abcd", cpu=1)]
    planner = InProcessPlanner(*nodes(*"abcde"), *pods, *replicas("agent", "d", "DaemonSet", cpu=2))
    assert sorted(evicted(planner.plan(policy_of(high(cpu=30))))) == ["web-3"]


def test_a_plugin_stops_after_too_many_moves_tried_in_vain(monkeypatch):
    monkeypatch.setattr(turn, "_MAX_TAKEN_BACK", 1)
    pods = [*replicas("big", "e", cpu=9), *replicas("web", "aabbccd", cpu=1)]
    planner = InProcessPlanner(*nodes(*"abcde"), *pods, *replicas("agent", "d", "DaemonSet", cpu=2))
    plan = planner.plan(policy_of(high(cpu=30)))
    assert not plan.moves
    assert "stopped after trying" in notes_of(plan)


def test_planning_changes_neither_the_survey_nor_the_live_cluster():
    waiting = replicas("waiting", [None], gpus=8)
    usage = Usage({"a": {"cpu": 30000}, "b": {"cpu": 0}, "c": {"cpu": 0}}, {})
    pods = [*replicas("gpu", "abc", gpus=1), *replicas("web", "aaaaaa", cpu=4), *waiting]
    planner = InProcessPlanner(*map(gpu_node, "abc"), *pods, app_budget("web", 9), usage={"": usage})
    survey = planner.survey(live := Cluster())

    def state():
        totals = [live.assumed.requested(name).tolist() for name in ("cpu", GPU, "pods")]
        return pickle.dumps((survey, live.pods, live.budgets, live.nodes.records, live.revision, totals))

    before = state()
    policy = policy_of({"DefragmentGPUs": {}} | low(**MEASURED) | {"RemoveDuplicates": {}}, **METRICS_SERVER)
    plans = [plan_round(survey, policy, planner.scheduling) for _ in range(2)]
    assert {move.plugin for move in plans[0].moves} >= {"DefragmentGPUs", "LowNodeUtilization"}
    assert routes(plans[0]) == routes(plans[1])
    assert state() == before
