"""Plans of the whole cycle: the choice of node, of victims, and of all or none of a gang."""

import pytest

from extender.model.pod.info import read_pod_info
from extender.model.pod.record import read_pod
from extender.placement.cycle import Cycle
from extender.placement.cycle_state import CycleState
from extender.placement.scoring.resource_scores import resource_fit
from extender.placement.steps import complete
from extender.scheduler.offline import schedule_offline
from tests.harness.builders import (
    WEB,
    app_budget,
    gpu_node,
    in_gang,
    node,
    pod,
    terminating,
    with_uid,
)
from tests.harness.in_process.extender import InProcessExtender


def run(cluster, *pods, nominees=(), policy=None):
    """Each pod's (node, victims), or the reason that it has no node."""
    engine = InProcessExtender(*cluster, offline=True, policy=policy).service.engine
    for raw, name in nominees:
        engine.cluster.nominate(read_pod(with_uid(raw)), name)
    return {
        each.pod.name: each.reason or (each.node, sorted(victim.name for victim in each.victims))
        for each in schedule_offline(engine, list(map(with_uid, pods)))
    }


def gang(name, size, count=None, **options):
    return [pod(f"{name}-{index}", **in_gang(name, size), **options) for index in range(count or size)]


def placed(outcomes):
    return sorted(name for name, outcome in outcomes.items() if not isinstance(outcome, str))


ROOMY_AND_TIGHT = [
    node("roomy", cpu=8, memory="32Gi"),
    node("tight", cpu=4, memory="8Gi"),
    pod("x", cpu=2, memory="8Gi", node="roomy"),
    pod("y", cpu=2, memory="2Gi", node="tight"),
]


def test_least_allocated_gives_the_worked_scores():
    engine = InProcessExtender(*ROOMY_AND_TIGHT).service.engine
    pod_info = read_pod_info(pod("new", cpu=1, memory="2Gi"), engine.policy)
    slots = engine.cluster.nodes.slots_of(["roomy", "tight"])

    assert resource_fit(CycleState(engine.cluster, engine.policy, pod_info, slots)).tolist() == [65, 37]


@pytest.mark.parametrize(
    ("strategy", "winner"),
    [("LeastAllocated", "roomy"), ("MostAllocated", "tight"), ("RequestedToCapacityRatio", "tight")],
)
def test_the_policy_chooses_the_scoring_strategy(strategy, winner):
    outcomes = run(
        ROOMY_AND_TIGHT, pod("new", cpu=1, memory="2Gi"), policy={"scoring": {"strategy": strategy}}
    )

    assert outcomes == {"new": (winner, [])}


@pytest.mark.parametrize(("percentage", "always_the_best"), [(100, True), (10, False)])
def test_a_sample_of_nodes_can_miss_the_best_but_moves_on_to_find_it(percentage, always_the_best):
    nodes = [node(f"n{index}", cpu=64 if index == 250 else 2) for index in range(400)]
    engine = InProcessExtender(
        *nodes, policy={"scheduler": {"percentageOfNodesToScore": percentage}}
    ).service.engine
    cycle, pod_info = Cycle(engine), read_pod_info(pod("new", cpu=1), engine.policy)

    chosen = {complete(cycle.plan([pod_info], 1, may_preempt=False)).placements[0].node for _ in range(8)}

    assert "n250" in chosen
    assert (chosen == {"n250"}) == always_the_best


def tenants(**by_node):
    """`a=[(priority, cpus)]` puts pods named like `a-50` on the node."""
    return [
        pod(f"{name}-{priority}", priority=priority, cpu=cpu, node=name)
        for name, pods in by_node.items()
        for priority, cpu in pods
    ]


URGENT = pod("urgent", priority=100, cpu=4)
A, B = node("a", cpu=4), node("b", cpu=4)
GUARDED = pod("guarded", cpu=4, node="a", labels=WEB)
VICTIMS = {
    "the worked example": (
        [node("a", cpu=8), B, *tenants(a=[(50, 2), (30, 3), (80, 2)], b=[(90, 4)])],
        ("a", ["a-30"]),
    ),
    "lowest priorities before fewest": (
        [A, B, *tenants(a=[(20, 4)], b=[(5, 2), (6, 2)])],
        ("b", ["b-5", "b-6"]),
    ),
    "then fewest": ([A, B, *tenants(a=[(20, 2), (1, 2)], b=[(20, 4)])], ("b", ["b-20"])),
    "budgets before priorities": (
        [A, B, GUARDED, app_budget("web", 0), *tenants(b=[(90, 4)])],
        ("b", ["b-90"]),
    ),
    "a budget with an allowance": (
        [A, B, GUARDED, app_budget("web", 1), *tenants(b=[(90, 4)])],
        ("a", ["guarded"]),
    ),
    "a budget yields if it must": ([A, GUARDED, app_budget("web", 0)], ("a", ["guarded"])),
    "a pod that is leaving anyway": (
        [A, B, *tenants(a=[(1, 4)]), *map(terminating, tenants(b=[(90, 4)]))],
        ("b", ["b-90"]),
    ),
    "never an equal": ([A, *tenants(a=[(100, 1), (1, 3)])], "0/1 nodes are available: 1 Insufficient cpu."),
    "never in vain": (
        [node("a", cpu=4, unschedulable=True), *tenants(a=[(1, 4)])],
        "0/1 nodes are available: 1 node(s) were unschedulable.",
    ),
}


@pytest.mark.parametrize(("cluster", "expected"), VICTIMS.values(), ids=VICTIMS)
def test_the_choice_of_victims(cluster, expected):
    assert run(cluster, URGENT) == {"urgent": expected}


@pytest.mark.parametrize(("priority", "expected"), [(99, []), (100, []), (101, ["new"])])
def test_only_a_higher_priority_may_take_a_nominees_room(priority, expected):
    assert placed(run([A], pod("new", priority=priority), nominees=[(URGENT, "a")])) == expected


def test_a_gang_that_does_not_fit_leaves_its_room_to_one_that_does():
    outcomes = run(map(gpu_node, "ab"), *gang("large", 3, gpus=8), *gang("small", 2, gpus=8))

    assert placed(outcomes) == ["small-0", "small-1"]


def test_members_beyond_the_size_run_if_they_fit():
    assert len(placed(run(map(gpu_node, "abc"), *gang("elastic", 2, count=4, gpus=8)))) == 3


def test_the_members_of_a_gang_share_one_allowance_of_a_budget():
    guarded = [pod(f"web-{name}", cpu=4, node=name, labels=WEB) for name in "ab"]
    cluster = [A, B, node("c", cpu=4), *guarded, app_budget("web", 1), *tenants(c=[(50, 4)])]

    outcomes = run(cluster, *gang("train", 2, cpu=4, priority=100))

    assert outcomes == {"train-0": ("a", ["web-a"]), "train-1": ("c", ["c-50"])}


def test_a_preview_spends_a_budget_as_the_cluster_would():
    guarded = [pod(f"web-{name}", cpu=4, node=name, labels=WEB) for name in "ab"]
    cluster = [A, B, node("c", cpu=4), *guarded, app_budget("web", 1), *tenants(c=[(50, 4)])]

    outcomes = run(cluster, URGENT, pod("next", cpu=4, priority=100))

    assert outcomes == {"urgent": ("a", ["web-a"]), "next": ("c", ["c-50"])}


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, "does not evaluate DRA resource claims"),
        ({"volumes": [{"name": "disk", "iscsi": {}}]}, "does not evaluate inline iscsi volumes"),
        ({"workloadRef": {"name": "train"}}, "does not evaluate Kubernetes' own pod groups"),
        ({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "c"}}]}, "no claims were read"),
    ],
)
def test_what_is_not_evaluated_is_never_placed(spec, reason):
    assert reason in run([A], pod("new", **spec))["new"]


@pytest.mark.parametrize("place", [0, 20, 59])
def test_a_lone_pod_is_evicted_before_the_member_of_a_running_gang(place):
    nodes, running = [node(f"n{n}", cpu=4) for n in range(60)], gang("train", 60, cpu=4)
    running[place] = pod("lone", cpu=4)
    for each, on in zip(running, nodes, strict=True):
        each["spec"]["nodeName"] = on["metadata"]["name"]

    assert run([*nodes, *running], pod("new", cpu=4, priority=9)) == {"new": (f"n{place}", ["lone"])}


@pytest.mark.parametrize("name", ["a-lone", "z-lone"])
def test_and_so_it_is_among_the_pods_of_one_node(name):
    running = [*gang("train", 2, cpu=1, node="a"), pod(name, cpu=1, node="a")]

    assert run([node("a", cpu=3), *running], pod("new", cpu=1, priority=9)) == {"new": ("a", [name])}
