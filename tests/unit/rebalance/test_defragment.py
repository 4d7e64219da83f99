"""DefragmentGPUs."""

import itertools
import random

import pytest

from extender.model.pod.footprint import REQUIRED
from extender.rebalance.strategies import clearing, pending_pods
from extender.rebalance.strategies.covering import cheapest_cover, cost_of
from tests.harness.builders import GPU, HOSTNAME, ZONE, app_budget, gpu_node, node, pod, replica_of, replicas
from tests.harness.in_process.planner import InProcessPlanner, evicted, notes_of, routes
from tests.harness.rebalance_policies import policy_of
from tests.harness.share_builders import share_pod, shared_node, tenant
from tests.unit.rebalance.defragment_support import defragment, gpu_nodes, reserved

SINGLES = {"moveSingleReplicas": True}


def served(plan):
    return [(b.beneficiary.placed.name, b.beneficiary.placed.node) for b in plan.batches if b.beneficiary]


def sized(on, *gpus, **options):
    """One pod of a controller of its own for each size."""
    return [
        replica_of(pod(f"{on}{n}-{size}", node=on, gpus=size, **options), f"{on}{n}")
        for n, size in enumerate(gpus)
    ]


def test_a_pending_pod_outranks_another_plugins_targets():
    planner = InProcessPlanner(*gpu_nodes("ab"), *replicas("web", "aabb", gpus=1), pod("big", gpus=8))
    low = {"thresholds": {GPU: 10}, "targetThresholds": {GPU: 30}}
    assert served(planner.plan(policy_of({"LowNodeUtilization": low, "DefragmentGPUs": {}}))) == [
        ("big", "a")
    ]


def test_a_pending_pod_that_its_labels_shut_out_does_not_speak_for_one_of_its_size():
    shuns = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"kind": "shunned"}}}
    guard = pod("guard", node="a", affinity={"podAntiAffinity": {REQUIRED: [shuns]}})
    waiting = pod("first", gpus=8, labels={"kind": "shunned"}), pod("second", gpus=8)
    planner = InProcessPlanner(*gpu_nodes("ab", zone="z"), *replicas("web", "aabb", gpus=1), guard, *waiting)
    assert [name for name, _ in served(planner.plan(defragment()))] == ["second"]


def test_two_moves_make_room_for_a_whole_node_pod():
    planner = InProcessPlanner(*gpu_nodes("abcd"), *replicas("web", "aabbccdd", gpus=1), pod("big", gpus=8))
    plan = planner.plan(defragment())
    assert routes(plan) == {("a", "b"): 2}
    assert served(plan) == [("big", "a")]
    assert {(move.reason, move.steered) for move in plan.moves} == {("makes room for default/big", True)}
    planner.apply(plan)
    assert planner.plan(defragment()).notes == ["DefragmentGPUs: no GPU pod is Pending"]


def test_the_node_with_the_fewest_moves_and_then_the_fewest_gpus_is_cleared():
    planner = InProcessPlanner(
        *gpu_nodes("abc"), *sized("a", 1, 1), *sized("b", 4), *sized("c", 3), pod("big", gpus=8)
    )
    assert sorted(evicted(planner.plan(defragment(**SINGLES)))) == ["c0-3"]


@pytest.mark.parametrize(("wanted", "going"), [(2, ["a1-2"]), (3, ["a0-4"]), (5, ["a0-4", "a2-1"])])
def test_the_cheapest_set_of_a_nodes_pods_goes_whatever_their_priority(wanted, going):
    pods = sized("a", 4, 2, 1, 1)
    pods[0]["spec"]["priority"] = pods[1]["spec"]["priority"] = 5
    waiting = pod("big", gpus=wanted, priority=5, nodeSelector={HOSTNAME: "a"})
    assert (
        sorted(evicted(InProcessPlanner(*gpu_nodes("ab"), *pods, waiting).plan(defragment(**SINGLES))))
        == going
    )


def test_the_cover_is_as_cheap_as_trying_every_set():
    dice = random.Random(0)
    for _ in range(40):
        pods = [pod(f"p{n}", gpus=dice.choice([0, 1, 2, 4]), cpu=dice.randint(1, 6)) for n in range(7)]
        residents = InProcessPlanner(*pods).survey().residents
        lacking = {GPU: dice.randint(1, 7), "cpu": dice.randint(1, 16) * 1000}
        covers = [
            list(chosen)
            for size in range(8)
            for chosen in itertools.combinations(residents, size)
            if all(sum(each.pod.demand.get(name, 0) for each in chosen) >= n for name, n in lacking.items())
        ]
        found = cheapest_cover(residents, lacking)
        assert (found and cost_of(found)) == min(map(cost_of, covers), default=None)


def test_small_pods_go_when_the_large_one_has_no_place():
    pods = [*sized("a", 4, 2, 2), pod("b", node="b", gpus=6), pod("c", node="c", gpus=6)]
    plan = InProcessPlanner(*gpu_nodes("abc"), *pods, pod("big", gpus=4)).plan(defragment(**SINGLES))
    assert sorted(evicted(plan)) == ["a1-2", "a2-2"]


@pytest.mark.parametrize(
    ("pods", "note", "lifted_by"),
    [
        (replicas("job", "ab", "Job", gpus=1), "belongs to a job", {"moveJobs": True}),
        (
            replicas("ray", "ab", gpus=1, labels={"ray.io/cluster": "x"}),
            "belongs to a job",
            {"moveJobs": True},
        ),
        ([*sized("a", 1), *sized("b", 1)], "single replica", SINGLES),
        (replicas("web", "ab", gpus=1, schedulerName="other"), "is not known to call kube-extender", None),
        (replicas("web", "ab", gpus=1, priority=1), "no allowed moves make room", None),
        ([*replicas("web", "ab", gpus=1), app_budget("web", 0)], "disruption budget allows no more", None),
        ([pod(name, node=name, gpus=1) for name in "ab"], "it has no owner", None),
        *(
            (replicas("web", "ab", gpus=1, annotations={key: value}), "it opts out", None)
            for key, value in {
                "descheduler.alpha.kubernetes.io/prefer-no-eviction": "",
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                "karpenter.sh/do-not-disrupt": "true",
            }.items()
        ),
    ],
)
def test_pods_that_are_spared(pods, note, lifted_by):
    planner = InProcessPlanner(*gpu_nodes("ab"), *pods, pod("big", gpus=8))
    plan = planner.plan(defragment())
    assert not plan.moves
    assert note in notes_of(plan)
    if lifted_by:
        assert len(planner.plan(defragment(**lifted_by)).moves) == 1


@pytest.mark.parametrize(
    ("settings", "args", "note"),
    [
        ({}, {"maxMovesPerNode": 1}, "no allowed moves make room"),
        ({}, {"namespaces": {"exclude": ["default"]}}, "leave it out"),
        ({}, {"pendingPods": False}, "no pod needs to go"),
        ({"maxNoOfPodsToEvictTotal": 1}, {}, "maxNoOfPodsToEvictTotal is reached"),
        ({"maxNoOfPodsToEvictPerNode": 1}, {}, "maxNoOfPodsToEvictPerNode is reached"),
        ({"maxNoOfPodsToEvictPerNamespace": 1}, {}, "maxNoOfPodsToEvictPerNamespace is reached"),
    ],
)
def test_no_clearing_is_begun_that_the_policy_would_stop_half_way(settings, args, note):
    planner = InProcessPlanner(*gpu_nodes("ab"), *replicas("web", "aabb", gpus=1), pod("big", gpus=8))
    plan = planner.plan(defragment(settings, **args))
    assert not plan.moves
    assert note in notes_of(plan)


@pytest.mark.parametrize(
    ("waiting", "note"),
    [
        (pod("big", gpus=9), "would not fit even an empty node"),
        (pod("big", gpus=6), "too few idle GPUs"),
        (pod("big", gpus=2), "it fits without any move"),
        (pod("big", gpus=4, labels={"scheduling.x-k8s.io/pod-group": "x"}), 'PodGroup "x" of'),
        (pod("big", gpus=4) | {"status": {"nominatedNodeName": "a"}}, "already preempting"),
        (pod("big", gpus=4, schedulingGates=[{"name": "quota"}]), "no GPU pod is Pending"),
    ],
)
def test_pending_pods_that_moves_are_not_the_answer_for(waiting, note):
    plan = InProcessPlanner(*gpu_nodes("ab"), *replicas("web", "aaabbb", gpus=2), waiting).plan(defragment())
    assert not plan.moves
    assert note in notes_of(plan)


def test_terminating_pods_count_as_gone():
    pods = replicas("web", "aabb", gpus=1)
    pods[2]["metadata"]["deletionTimestamp"] = "2026-01-02T03:04:05Z"
    planner = InProcessPlanner(*gpu_nodes("ab"), *pods, pod("big", gpus=8))
    assert sorted(evicted(planner.plan(defragment()))) == ["web-3"]
    pods[3]["metadata"]["deletionTimestamp"] = "2026-01-02T03:04:05Z"
    assert "it fits without any move" in notes_of(planner.plan(defragment()))


def test_pending_pods_are_served_by_priority_and_then_age_while_room_lasts():
    waiting = [pod("young", gpus=8), pod("old", gpus=8), pod("urgent", gpus=8, priority=9)]
    for each, year in zip(waiting, (2025, 2024, 2026), strict=True):
        each["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    plan = InProcessPlanner(*gpu_nodes("abc"), *replicas("web", "abbccc", gpus=1), *waiting).plan(
        defragment()
    )
    assert served(plan) == [("urgent", "a"), ("old", "b")]
    assert routes(plan) == {("a", "c"): 1, ("b", "c"): 2}
    assert "default/young: the cluster has too few idle GPUs" in notes_of(plan)


def test_a_pod_that_fits_takes_its_room_from_the_next():
    waiting = replicas("big", [None, None], gpus=8)
    plan = InProcessPlanner(*gpu_nodes("abc"), *replicas("web", "bcc", gpus=1), *waiting).plan(defragment())
    assert served(plan) == [("big-1", "b")]
    assert routes(plan) == {("b", "c"): 1}


def test_one_allowed_disruption_serves_one_clearing_and_does_not_hide_other_nodes(monkeypatch):
    monkeypatch.setattr(clearing, "MAX_NODES_TRIED", 1)
    pods = [*replicas("web", "aabbcc", gpus=1), *replicas("api", "ddd", gpus=1), pod("e", node="e", gpus=6)]
    planner = InProcessPlanner(
        *gpu_nodes("abcde"), *pods, app_budget("web", 1), *replicas("big", [None] * 2, gpus=8)
    )
    assert served(planner.plan(defragment())) == [("big-0", "a"), ("big-1", "d")]


def test_pods_beyond_help_do_not_use_up_the_searches(monkeypatch):
    monkeypatch.setattr(pending_pods, "MAX_SEARCHES", 1)
    hopeless = [pod("vast", gpus=9, priority=1), pod("greedy", gpus=8, cpu=32, priority=1)]
    pods = [*replicas("web", "abc", gpus=1), *replicas("agent", "abc", "DaemonSet")]
    plan = InProcessPlanner(*gpu_nodes("abc"), *pods, *hopeless, *replicas("big", [None] * 2, gpus=8)).plan(
        defragment()
    )
    assert served(plan) == [("big-0", "a")]
    assert "default/big-1: only 1 Pending pods are searched for" in notes_of(plan)


def test_a_pod_with_no_gpu_goes_when_cpu_is_what_blocks(monkeypatch):
    """The nodes whose CPU is held for good come first, and are not worth a try."""
    monkeypatch.setattr(clearing, "MAX_NODES_TRIED", 1)
    pods = [pod("a", node="a", cpu=20), pod("b", node="b", cpu=20), *replicas("small", "abc", cpu=1)]
    planner = InProcessPlanner(
        *gpu_nodes("abc"), node("x"), *pods, *replicas("web", "cx", cpu=14), pod("big", gpus=8, cpu=24)
    )
    plan = planner.plan(defragment())
    assert [(move.pod.name, move.to) for move in plan.moves] == [("web-0", "x")]
    assert served(plan) == [("big", "c")]


@pytest.mark.parametrize(("key", "moves"), [(HOSTNAME, ["web-0"]), (ZONE, [])])
def test_a_pod_that_the_pending_one_avoids_goes_only_if_that_helps(key, moves):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "web"}}}
    waiting = pod("big", gpus=8, affinity={"podAntiAffinity": {REQUIRED: [term]}})
    spare = node("b", zone="x")
    [first, second] = replicas("web", "ac")
    planner = InProcessPlanner(
        gpu_node("a", zone="x"), spare, node("c", zone="y", unschedulable=True), first, second, waiting
    )
    assert sorted(evicted(planner.plan(defragment()))) == moves


@pytest.mark.parametrize(("seconds", "cleared"), [(600, "b"), (-1, "a")])
def test_a_clearing_that_has_begun_is_finished_while_its_reservation_lives(seconds, cleared):
    big = pod("big", gpus=8)
    nodes = [gpu_node("a"), reserved(gpu_node("b"), big, seconds), gpu_node("c")]
    assert served(InProcessPlanner(*nodes, *replicas("web", "abbccc", gpus=1), big).plan(defragment())) == [
        ("big", cleared)
    ]


@pytest.mark.parametrize(("steered", "priority"), [(True, 0), (True, 9), (False, 0)])
def test_no_replacement_is_sent_into_reserved_room(steered, priority):
    big = pod("big", gpus=8)
    pods = replicas("web", "aa", gpus=1, priority=priority)
    planner = InProcessPlanner(gpu_node("a"), reserved(gpu_node("b"), big), *pods, big, steered=steered)
    assert not planner.plan(policy_of({"RemoveDuplicates": {}})).moves
    planner.objects.remove(big)
    assert planner.plan(policy_of({"RemoveDuplicates": {}})).moves


def test_one_shared_card_is_cleared_for_a_large_share():
    places = {"a-0": (4096, 4096), "a-1": (6144,), "b-0": (8192,)}
    tenants = [(card, mib) for card, sizes in places.items() for mib in sizes]
    pods = [replica_of(tenant(f"web-{n}", *each), "web") for n, each in enumerate(tenants)]
    planner = InProcessPlanner(
        shared_node("a", 2), shared_node("b"), *pods, share_pod("big", 14000), shared_gpus=True
    )
    [batch] = planner.plan(defragment()).batches
    assert [(move.pod.name, move.to) for move in batch.moves] == [("web-2", "b")]
    assert [use.card for use in batch.beneficiary.placed.shares.uses] == ["a-1"]


def test_no_card_is_cleared_when_its_tenants_fit_no_other():
    pods = [replica_of(tenant(f"web-{name}", f"{name}-0", 9000), "web") for name in "ab"]
    planner = InProcessPlanner(
        shared_node("a"), shared_node("b"), *pods, share_pod("big", 14000), shared_gpus=True
    )
    assert not planner.plan(defragment()).moves


@pytest.mark.parametrize(("wanted", "sources"), [(1, ""), (2, "b"), (3, "bcc"), (9, "bcc")])
def test_free_nodes_are_made_cheapest_first_and_stay_free(wanted, sources):
    pods = [*replicas("web", "bccddd", gpus=1), *replicas("cpu-only", "abcd")]
    planner = InProcessPlanner(*gpu_nodes("abcd"), *pods)
    policy = defragment(freeNodes=wanted)
    plan = planner.plan(policy)
    assert routes(plan).keys() <= {("b", "d"), ("c", "d")}
    assert "".join(move.pod.node for move in plan.moves) == sources
    assert ("3 of 9 GPU node(s) are wholly free, and no other" in notes_of(plan)) == (wanted == 9)
    planner.apply(plan)
    assert not planner.plan(policy).moves


def test_a_node_is_freed_only_if_all_its_gpu_pods_may_go():
    pods = [*replicas("web", "abbb", gpus=1), *replicas("job", "a", "Job", gpus=1)]
    planner = InProcessPlanner(*gpu_nodes("ab"), *pods)
    assert routes(planner.plan(defragment(freeNodes=1))) == {("b", "a"): 3}
    assert not planner.plan(defragment(freeNodes=1, maxMovesPerNode=2)).moves


def test_other_plugins_keep_off_the_nodes_that_are_wanted_free():
    planner = InProcessPlanner(*gpu_nodes("abc"), *replicas("web", "aaa", gpus=1))
    policy = policy_of({"RemoveDuplicates": {}, "DefragmentGPUs": {"freeNodes": 1}})
    assert routes(planner.plan(policy)) == {("a", "b"): 1}


def test_a_pod_that_fits_and_stays_pending_starts_no_tug_of_war():
    planner = InProcessPlanner(*gpu_nodes("abc"), *replicas("web", "ab", gpus=4), pod("stuck", gpus=8))
    assert not planner.plan(policy_of({"RemoveDuplicates": {}, "DefragmentGPUs": {"freeNodes": 1}})).moves


def test_no_pod_is_packed_onto_a_node_with_a_soft_taint():
    soft = [{"key": "scaling-down", "effect": "PreferNoSchedule"}]
    planner = InProcessPlanner(gpu_node("a"), gpu_node("b", taints=soft), *replicas("web", "abb", gpus=1))
    assert routes(planner.plan(defragment(freeNodes=1))) == {("b", "a"): 2}
