import pytest

from extender.model.node_annotations.reservations import RESERVATIONS, reserve
from extender.placement.preemption.candidates import Candidate, revise
from extender.placement.steps import complete
from tests.harness.builders import (
    HOSTNAME,
    WEB,
    annotations,
    app_budget,
    gpu_node,
    pod,
    terminating,
)
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.share_builders import share_pod, shared_node
from tests.harness.share_builders import tenant as card_tenant

ONE_PER_NODE = f"{{topologyKey: {HOSTNAME}, maxPerDomain: 1, labelSelector: {{matchLabels: {{app: web}}}}}}"
CAPPED = pod("urgent", priority=100, labels=WEB, **annotations(spread=ONE_PER_NODE))
A, B = gpu_node("a"), gpu_node("b")


def urgent(gpus, **options):
    return pod("urgent", gpus=gpus, priority=100, **options)


def tenant(name, gpus=0, priority=0, node="a", **options):
    return pod(name, gpus=gpus, priority=priority, node=node, **options)


def test_nodes_where_a_hard_rule_would_still_fail_are_dropped(given):
    extender = given(A, gpu_node("b", card="T4"), tenant("x", 8), tenant("y", 8, node="b"))
    offered = {"a": ["x"], "b": ["y"]}

    assert extender.preempt(urgent(1, **annotations(gpu_models="A100")), offered) == {"a": (["x"], 0)}
    assert extender.preempt(urgent(1, **annotations(min_gpu_memory="lots")), offered) == {}


def test_a_victim_is_added_for_our_own_rule_and_the_highest_priority_comes_first(given):
    extender = given(
        A, tenant("chosen", priority=1), tenant("rival", priority=5, labels=WEB), tenant("bystander")
    )
    assert extender.preempt(CAPPED, {"a": ["chosen"]}) == {"a": (["rival", "chosen"], 0)}


@pytest.mark.parametrize("priority", [100, 101])
def test_no_victim_of_equal_or_higher_priority_is_added(given, priority):
    extender = given(A, tenant("chosen"), tenant("rival", priority=priority, labels=WEB))
    assert extender.preempt(CAPPED, {"a": ["chosen"]}) == {}


@pytest.mark.parametrize(
    ("tenants", "victims"),
    [
        pytest.param([tenant("low", 4, 1), tenant("high", 4, 2)], {"low"}, id="lowest priority"),
        pytest.param([tenant("big", 4), *(tenant(n, 1) for n in "wxyz")], {"big"}, id="fewest"),
        pytest.param([tenant("x", 2), tenant("y", 2), tenant("big", 4, 9)], {"x", "y"}, id="priority first"),
        pytest.param(
            [tenant("x", 1), tenant("big", 4, 9), tenant("top", 3, 100)], {"big"}, id="none in vain"
        ),
        pytest.param(
            [tenant("safe", 4, 9), tenant("web", 4, labels=WEB), app_budget("web", 0)], {"safe"}, id="budgets"
        ),
        pytest.param([terminating(tenant("going", 4, 9)), tenant("x", 4)], {"going"}, id="already leaving"),
    ],
)
def test_an_empty_victim_list_is_filled_at_least_cost(given, tenants, victims):
    names, violations = given(A, *tenants, offline=True).preempt(urgent(4), {"a": []})["a"]
    assert (set(names), violations) == (victims, 0)


def test_the_schedulers_victims_are_all_kept(given):
    extender = given(A, tenant("x", 4, 1), tenant("y", 4, 2), offline=True)
    assert extender.preempt(urgent(1), {"a": ["x", "y"]}) == {"a": (["y", "x"], 0)}


def test_a_candidate_is_never_returned_without_victims(given):
    assert given(A).preempt(urgent(1), {"a": []}) == {}


def test_free_gpus_are_not_checked_again_behind_a_live_scheduler(given):
    extender = given(A, tenant("x", 4), tenant("already-gone", 4))
    assert extender.preempt(urgent(8), {"a": ["x"]}) == {"a": (["x"], 0)}


def test_a_victim_that_the_watch_has_not_shown_is_kept(given):
    extender = given(A)
    extender.add(tenant("unseen", 8), watched=False)
    assert extender.preempt(urgent(8), {"a": ["unseen"]}) == {"a": (["unseen"], 0)}


def test_a_stale_cache_adds_no_victims(given):
    extender = given(A, tenant("chosen"), tenant("rival", labels=WEB))
    extender.service.cache.stale = True
    assert extender.preempt(CAPPED, {"a": ["chosen"]}) == {}


@pytest.mark.parametrize(
    ("allowed", "sent", "expected"), [(2, 0, 0), (1, 0, 1), (0, 1, 2), (0, 0, 2), (2, 1, 1)]
)
def test_budget_violations_include_added_victims(given, allowed, sent, expected):
    extender = given(
        A, tenant("chosen", priority=1, labels=WEB), tenant("rival", labels=WEB), app_budget("web", allowed)
    )
    assert extender.preempt(CAPPED, {"a": ["chosen"]}, {"a": sent}) == {"a": (["chosen", "rival"], expected)}


@pytest.mark.parametrize(
    ("priority", "violations", "kept"),
    [
        pytest.param(0, 0, {"b"}, id="tied"),
        pytest.param(1, 0, {"a", "b"}, id="not tied on priority"),
        pytest.param(0, 1, {"a", "b"}, id="not tied on budgets"),
    ],
)
def test_tied_candidates_that_break_a_multi_pod_job_are_dropped(given, priority, violations, kept):
    workers = [tenant(f"worker-{node}", 8, node=node, labels={"job-name": "train"}) for node in "ac"]
    alone = tenant("alone", 8, priority, "b", labels={"job-name": "single"})
    extender = given(A, B, gpu_node("c"), *workers, alone)
    assert set(extender.preempt(urgent(8), {"a": ["worker-a"], "b": ["alone"]}, {"b": violations})) == kept


def test_a_nominated_node_that_waits_for_its_victims_gives_an_error_and_no_refusal(given):
    extender = given(A, terminating(tenant("rival", labels=WEB)))

    assert list(extender.filter(CAPPED).resolvable) == ["a"]
    waiting = extender.filter(CAPPED | {"status": {"nominatedNodeName": "a"}})
    assert (waiting.resolvable, waiting.unresolvable) == ({}, {})
    assert "waiting for preempted pods" in waiting.error
    extender.cluster.remove_pod("rival")
    assert extender.filter(CAPPED).passed == ["a"]


def test_victims_that_our_watch_still_shows_running_give_the_error_for_a_while(given):
    extender = given(A, tenant("rival", labels=WEB))
    nominated = CAPPED | {"status": {"nominatedNodeName": "a"}}
    extender.preempt(CAPPED, {"a": ["rival"]})

    assert extender.filter(nominated).error
    extender.now += 60
    assert list(extender.filter(nominated).resolvable) == ["a"]


def test_a_nominated_node_that_fails_for_another_cause_is_refused(given):
    extender = given(A, terminating(tenant("victim")), tenant("rival", labels=WEB))
    result = extender.filter(CAPPED | {"status": {"nominatedNodeName": "a"}})
    assert (list(result.resolvable), result.error) == (["a"], "")


@pytest.mark.parametrize("offline", [False, True])
def test_no_victim_is_named_on_a_node_that_only_our_cap_refuses(given, offline):
    extender = given(A, tenant("rival", labels=WEB), app_budget("web", 0), offline=offline)
    assert extender.preempt(CAPPED, {"a": []}) == {}


def test_no_victim_is_named_on_a_node_whose_room_is_reserved_or_whose_cards_are_full():
    waiting = InProcessEngine().read(pod("waiting", gpus=4, priority=100)).pod
    reserved = gpu_node("a")
    reserved["metadata"]["annotations"] = RESERVATIONS.as_annotation((reserve(waiting, 2**32),))
    placer = InProcessEngine(
        reserved, shared_node("b"), pod("waiting"), tenant("low", 4), card_tenant("part", "b-0", 16000)
    )
    placer.engine.offline = False

    for node, asking in {"a": urgent(4), "b": share_pod("urgent", 8000, priority=100)}.items():
        assert placer.outcome(asking, node) == "full"
        assert (
            complete(revise(placer.engine, placer.read(asking), [Candidate(node, [], 0)], may_add=True)) == []
        )
