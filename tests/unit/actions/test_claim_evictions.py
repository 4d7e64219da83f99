"""`--evict-for claims`, and what claims mean for gangs and held room."""

import asyncio

import pytest

from tests.harness.builders import GPU, annotations, app_budget, gang, gpu_nodes, node, pod
from tests.harness.dra_builders import (
    CHANNEL,
    NVIDIA,
    PCIE_ROOT,
    allocated,
    channel_slice,
    claim,
    claim_template,
    claiming,
    device_class,
    matching,
    nvidia_slice,
    request,
    shareable,
)
from tests.harness.dra_clusters import L4, claimant, definitions, dra_nodes, full, holding
from tests.harness.in_process.jobs import HOUR, InProcessJobs, aged


def evicting(*objects, evict_for=("claims",), **policy):
    return InProcessJobs(*definitions(), *objects, evict_for=evict_for, policy=policy).wait()


def claim_gang(size, gpus=8, template=None, **options):
    members = gang("train", size, gpus=gpus if template else 0, **options)
    return [claiming(each, template=template or f"gpus-{gpus}") for each in members]


def test_it_evicts_just_enough_on_a_node_of_the_right_model_and_keeps_the_room():
    urgent = claimant("urgent", 2, priority=9, **annotations(gpu_models="L4"))
    rig = evicting(*dra_nodes("a"), *dra_nodes("b", **L4), *full("a"), *full("b", priority=1), urgent)
    assert [name[0] for name in rig.evicted] == ["b", "b"]

    rig.end(*rig.evicted)
    rig.wait(6).release_claims_of(*rig.evicted)

    assert len(rig.wait(6).evicted) == 2
    assert rig.filter(claimant("other"), ["b"]).resolvable == {
        "b": "room on the node is reserved for another pod"
    }
    assert rig.offered("urgent", "b") == ["b"]


def test_each_of_two_pods_gets_its_own_victim():
    rig = evicting(*dra_nodes("a"), *full("a"), claimant("one", priority=9), claimant("two", priority=9))
    assert len(rig.wait().wait().evicted) == 2


def test_victims_are_chosen_by_where_their_cards_are():
    template = claim_template("rooted", request(count=4), constraints=[matching(PCIE_ROOT)])
    running = (
        *holding("pinned", "a", [0], priority=9),
        *holding("left", "a", [1, 2, 3]),
        *holding("right", "a", [4]),
    )
    rig = evicting(
        template, *dra_nodes("a"), *running, claiming(pod("urgent", priority=5), template=template)
    )
    assert rig.evicted == ["right"]


def test_a_share_evicts_only_from_one_card():
    wish = request(capacity={"memory": "60Gi"})
    running = []
    for n, card in enumerate((0, 0, 1)):
        made = claim(f"c{n}", request(capacity={"memory": "30Gi"}))
        tenant = claiming(pod(f"t{n}", node="a"), claim=made)
        running += (
            tenant,
            allocated(made, "a", f"gpu-{card}", reserved_for=[tenant], consumed={"memory": "30Gi"}),
        )
    urgent = claiming(pod("urgent", priority=9), template="large")
    rig = evicting(
        claim_template("large", wish), node("a"), shareable(nvidia_slice("a", 2)), *running, urgent
    )
    assert rig.evicted == ["t2"]


@pytest.mark.parametrize(("other", "evicted"), [(0, ["p", "q"]), (9, [])])
def test_a_shared_claim_is_freed_by_evicting_all_its_users_or_none(other, evicted):
    users = [
        claiming(pod(name, node="a", priority=rank), claim="shared")
        for name, rank in (("p", 0), ("q", other))
    ]
    shared = allocated(claim("shared"), "a", "gpu-0", reserved_for=users)
    rig = evicting(*dra_nodes("a", 1), *users, shared, claimant("urgent", priority=5))
    assert sorted(rig.evicted) == evicted


def test_a_plain_request_that_dra_serves_is_preempted_for():
    served = device_class(extendedResourceName=GPU)
    assert len(evicting(served, *dra_nodes("a"), *full("a"), pod("urgent", gpus=1, priority=9)).evicted) == 1


URGENT = claimant("urgent", 8, priority=9)
BLIND = claim_template("gpus-8", request("gpu", 8, f"device.attributes['{NVIDIA}'].index >= 0"))


@pytest.mark.parametrize(
    ("objects", "options"),
    [
        ([URGENT], {"evict_for": ["gangs"]}),
        ([URGENT], {"enforcement": "shadow"}),
        ([URGENT], {"eviction": {"dryRun": True}}),
        ([URGENT], {"eviction": {"minRunTime": "1h"}}),
        ([URGENT, app_budget("db", 1)], {}),
        ([URGENT, *dra_nodes("b")], {}),
        ([URGENT, BLIND], {}),
        ([claimant("equal", 8)], {}),
        ([claimant("polite", 8, priority=9, preemptionPolicy="Never")], {}),
        ([claimant("foreign", 8, priority=9, schedulerName="other")], {}),
        ([claimant("hungry", 8, priority=9, cpu=64)], {}),
        ([claimant("picky", 8, priority=9, **annotations(gpu_models="L4"))], {}),
        (claim_gang(2, priority=9), {}),
        (claim_gang(2, priority=9), {"gangs": {"enabled": False}}),
    ],
)
def test_nobody_is_evicted_needlessly_in_vain_or_against_a_safeguard(objects, options):
    running = full("a", gpus=4, labels={"app": "db"})
    assert len(evicting(*dra_nodes("a"), *running, URGENT).evicted) == 2
    assert evicting(*dra_nodes("a"), *running, *objects, **options).wait(6).evicted == []


def test_kube_scheduler_is_left_to_preempt_where_only_cpu_is_short():
    nodes = *dra_nodes("ab"), *full("a")
    assert evicting(*nodes, pod("hog", cpu=32, node="b"), claimant("urgent", priority=9)).evicted == []
    assert (
        len(
            evicting(*nodes, pod("hog", cpu=32, node="b", priority=9), claimant("urgent", priority=9)).evicted
        )
        == 1
    )


def test_a_claim_that_is_about_to_be_released_costs_no_victim():
    rig = evicting(*dra_nodes("a"), *full("a"))
    rig.end("a0")
    rig.add(claimant("urgent", priority=9))
    assert rig.wait().evicted == []


@pytest.mark.parametrize(("evict_for", "victims"), [(["claims"], 4), (["gangs"], 0)])
def test_a_gang_waits_until_its_victims_claims_are_released(evict_for, victims):
    rig = evicting(*dra_nodes("abc"), *full("abc", gpus=4), *claim_gang(2, priority=9), evict_for=evict_for)
    assert len(rig.evicted) == victims
    planned = rig.planned()

    rig.end(*rig.evicted)
    assert (rig.wait(6).planned(), rig.offered("train-0", "abc")) == (planned, [])
    rig.release_claims_of(*rig.evicted)

    assert sorted(node for name in planned for node in rig.wait().offered(name, planned.values())) == sorted(
        planned.values()
    )
    assert len(rig.evicted) == victims


def test_a_gang_with_nvlink_channels_takes_a_node_for_each_member():
    objects = *gpu_nodes("abc"), *map(channel_slice, "abc"), claim_template("link", request(of=CHANNEL))
    assert len(set(evicting(*objects, *claim_gang(3, 4, "link")).planned().values())) == 3
    assert evicting(*objects, *claim_gang(4, 4, "link")).planned() == {}


def test_a_gang_that_shares_one_claim_is_planned_on_one_node():
    members = [claiming(each, claim="shared") for each in gang("train", 3, gpus=0)]
    rig = evicting(*dra_nodes("ab"), claim("shared", request(count=8)), *members)
    assert (len(rig.planned()), len(set(rig.planned().values()))) == (3, 1)


def test_room_is_held_for_a_large_claim_against_whole_cards_and_shares():
    waiting = aged(HOUR, claimant("large", 8))
    part = claim_template("part", request(capacity={"memory": "1Gi"}))
    slices = [shareable(nvidia_slice(name)) for name in "ab"]
    running = *holding("x", "a", [0]), *holding("y", "b", [0, 1])
    rig = evicting(node("a"), node("b"), *slices, part, *running, *waiting)

    assert list(rig.held()) == ["a"]
    assert rig.filter(claimant("small")).passed == ["b"]
    assert rig.filter(claiming(pod("share"), template=part)).passed == ["b"]
    assert rig.filter(pod("cpu")).passed == ["a", "b"]

    rig.end("x")  # its claim is released a moment later
    assert list(rig.wait().held()) == ["a"]


def test_a_pod_that_never_takes_its_room_stops_costing_victims():
    rig = evicting(*dra_nodes("a", 1), claimant("urgent", priority=9))
    for n in range(5):
        rig.add(*holding(name := f"tenant{n}", "a", [0]))
        rig.wait(200).end(name)
        rig.release_claims_of(name)
    assert rig.evicted == ["tenant0", "tenant1", "tenant2"]


def test_a_waiting_claim_counts_among_the_waiting_jobs():
    rig = evicting(*dra_nodes("a"), *full("a"), claimant("large", 8))
    asyncio.run(rig.jobs.report())
    assert sum(each.value for each in rig.service.metrics.waiting_jobs.collect()[0].samples) == 1


def naming(name, claim_name="shared", **options):
    return claiming(pod(name, **options), claim=claim_name)


def test_a_victims_replacement_cannot_rejoin_its_claim():
    victim = naming("victim", node="a")
    held = allocated(claim("shared"), "a", "gpu-0", reserved_for=[victim])
    rig = evicting(*dra_nodes("a", 1), victim, held)
    assert rig.filter(naming("replacement")).passed == ["a"]

    rig.add(claimant("urgent", priority=9))

    assert rig.wait().evicted == ["victim"]
    assert rig.filter(naming("replacement")).passed == []


def test_nobody_joins_a_claim_whose_cards_a_waiting_job_holds():
    user = naming("user", node="a")
    held = allocated(claim("shared"), "a", "gpu-0", reserved_for=[user])
    rig = evicting(*dra_nodes("a"), user, held, *aged(HOUR, claimant("large", 8)))
    assert (list(rig.held()), rig.filter(naming("late")).passed) == (["a"], [])


@pytest.mark.parametrize("as_gang", [False, True])
def test_pods_that_share_a_claim_evict_once_between_them(as_gang):
    members = gang("train", 2, gpus=0, priority=9) if as_gang else [pod(name, priority=9) for name in "pq"]
    running = *holding("x", "a", [0]), *holding("y", "b", [0])
    sharers = [claiming(each, claim="shared") for each in members]
    rig = evicting(*dra_nodes("ab", 1), *running, claim("shared"), *sharers)
    assert len(rig.wait().wait(6).evicted) == 1


def test_room_is_held_for_a_gang_that_shares_one_claim():
    members = aged(HOUR, *(claiming(each, claim="shared") for each in gang("train", 2, gpus=0)))
    rig = evicting(*dra_nodes("a"), *holding("x", "a", [0]), claim("shared", request(count=8)), *members)
    assert rig.cluster.holds.held()["a"].requests[GPU] == 8


def test_a_pod_whose_room_a_more_urgent_one_takes_plans_again_at_once():
    running = *holding("x", "a", [0]), *holding("y", "b", [0])
    rig = evicting(*dra_nodes("ab", 1), *running, claimant("urgent", priority=5))
    assert len(rig.wait().evicted) == 1

    rig.add(claimant("top", priority=9))

    assert sorted(rig.wait().wait().wait().evicted) == ["x", "y"]


def test_a_pod_hears_once_that_only_a_safeguard_is_in_its_way():
    rig = evicting(*dra_nodes("a"), *full("a", gpus=8, labels={"app": "db"}), app_budget("db", 0), URGENT)
    assert rig.wait(6).wait(6).events == [("urgent", "FailedPreemption")]


def test_a_plan_holds_while_a_members_claim_is_allocated_and_its_bind_has_not_come():
    members = [claiming(each, claim=each["metadata"]["name"]) for each in gang("train", 2, gpus=0)]
    claims = [claim(f"train-{n}", request(count=8)) for n in range(2)]
    rig = evicting(*dra_nodes("ab"), *claims, *members)
    (node_name,) = rig.offered("train-0")
    plan = rig.jobs.gangs.planner.states[rig.cluster.pods["train-0"].job].plan

    rig.add(allocated(claims[0], node_name, *(f"gpu-{n}" for n in range(8)), reserved_for=members[:1]))

    assert plan.has_room()
    assert rig.wait().bind("train-0", node_name) == ""


def test_nobody_is_evicted_until_the_pods_claim_has_been_made():
    rig = evicting(*dra_nodes("a"), *full("a", gpus=8))
    rig.over_quota.add("urgent")
    rig.add(URGENT)
    assert rig.wait().evicted == []

    rig.over_quota.clear()
    assert rig.wait().evicted == ["a0"]
