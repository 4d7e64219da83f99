"""Which pods are planned and nominated, and what the verbs then answer."""

import asyncio

import pytest

from extender.kube.api import ApiError, NoAnswer
from extender.model.policy import Policy
from tests.harness.builders import (
    HOSTNAME,
    WEB,
    annotations,
    gang,
    gpu_node,
    gpu_nodes,
    mounting,
    pod,
    spread_constraint,
    terminating,
)
from tests.harness.in_process.plan_ahead import InProcessPlanAhead

SOFT = {"whenUnsatisfiable": "ScheduleAnyway"}
TRIED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def planning(*objects, **options):
    return InProcessPlanAhead(*objects, **options).wait()


def test_pods_are_planned_by_priority_and_then_by_arrival():
    pods = pod("z-first", gpus=4), pod("a-second", gpus=4), pod("urgent", gpus=4, priority=10)

    assert list(planning(gpu_node("a"), *pods).nominations()) == ["z-first", "urgent"]


def test_the_first_pods_are_nominated_only_if_kube_scheduler_is_held_up():
    extender = InProcessPlanAhead(gpu_node("a"), *(pod(name, gpus=1) for name in "pqrs"))

    assert list(extender.wait(0.1).nominations()) == ["r", "s"]
    assert list(extender.wait(1).nominations()) == ["p", "q", "r", "s"]


def test_a_pod_that_has_failed_is_left_to_kube_scheduler():
    assert planning(gpu_node("a"), pod("p", gpus=1) | {"status": TRIED}).queued() == {}


UNPLANNABLE = {
    "it may preempt": [pod("first", gpus=8)],
    "its gang is not whole yet": gang("first", 3, gpus=1)[:2],
    "it may not be ours to place": [pod("first")],
    "its volume is not known": [pod("first", gpus=1, volumes=mounting("data"))],
}


@pytest.mark.parametrize("first", UNPLANNABLE.values(), ids=UNPLANNABLE)
def test_nothing_is_nominated_behind_a_pod_whose_node_we_cannot_tell(first):
    running = pod("low", gpus=1, node="a", priority=-1)

    extender = planning(gpu_node("a"), running, pod("ahead", gpus=1), *first, pod("behind", gpus=1))

    assert extender.nominations() == {"ahead": "a"}


@pytest.mark.parametrize("options", [{"gpus": 9}, {"gpus": 1} | annotations(min_gpu_memory="lots")])
def test_a_pod_that_can_go_nowhere_holds_up_no_other(options):
    extender = planning(gpu_node("a"), pod("hopeless", **options), pod("behind", gpus=1))

    assert extender.nominations() == {"behind": "a"}


def test_pods_without_gpus_are_planned_once_kube_scheduler_has_asked_about_one():
    extender = planning(gpu_node("a"), pod("first"), pod("second"))
    assert extender.nominations() == {}

    extender.offered("first")

    assert extender.wait().nominations() == {"second": "a"}


def test_filter_counts_how_each_nomination_ended():
    extender = planning(*gpu_nodes("ab"), *(pod(name, gpus=1) for name in "pqr"))
    (planned,) = set(extender.nominations().values())
    (other,) = {"a", "b"} - {planned}

    assert extender.offered("p", [planned]) == [planned]
    assert extender.offered("q", [other]) == [other]
    extender.filter(pod("r", gpus=1))  # its copy has no nomination yet

    assert [extender.outcomes(each) for each in ("followed", "declined", "late")] == [1, 1, 1]


def test_filter_refuses_a_nominated_node_that_no_longer_suits():
    extender = planning(*gpu_nodes("ab"), pod("p", gpus=1, **annotations(gpu_models="A100")))
    planned = extender.nominations()["p"]

    extender.add(gpu_node(planned, card="T4"))

    assert extender.offered("p", [planned]) == []
    assert extender.outcomes("declined") == 1


def test_a_pod_that_kube_scheduler_reaches_before_its_nomination_gets_its_planned_node():
    extender = InProcessPlanAhead(*gpu_nodes("ab"), pod("p", gpus=1)).wait(0.1)
    planned = extender.queued()["p"]

    assert (extender.nominations(), extender.offered("p")) == ({}, [planned])


@pytest.mark.parametrize("planned", "ab")
def test_an_unplanned_pod_is_packed_with_the_planned_ones(planned):
    extender = planning(*gpu_nodes("ab"), pod("p", gpus=1, nodeSelector={HOSTNAME: planned}))

    assert extender.winner(pod("unseen", gpus=1)) == planned
    assert extender.filter(pod("unseen", gpus=1)).passed == [planned]


def test_our_nominations_keep_no_pod_off_a_node():
    extender = planning(gpu_node("a"), pod("p", gpus=8), policy={"recheckStockRules": True})

    assert extender.nominations() == {"p": "a"}
    assert extender.filter(pod("unseen", gpus=8)).passed == ["a"]


@pytest.mark.parametrize("lands", [True, False])
def test_a_write_with_no_answer_leaves_nothing_behind(lands):
    extender = InProcessPlanAhead(gpu_node("a"), pod("p", gpus=1))
    extender.write_faults.append((NoAnswer("cut"), lands))
    assert bool(extender.wait().nominations()) == lands

    extender.add(gpu_node("a", unschedulable=True))

    assert extender.wait().wait().nominations() == {}


def test_a_withdrawal_that_fails_is_tried_again():
    extender = planning(gpu_node("a"), pod("p", gpus=1))
    extender.write_faults.append((ApiError("500"), False))

    extender.add(gpu_node("a", unschedulable=True))

    assert extender.wait().nominations() == {"p": "a"}
    assert extender.wait(3).nominations() == {}


def test_after_a_restart_only_our_own_nominations_are_withdrawn():
    preempting = pod("preempting", gpus=1) | {"status": TRIED | {"nominatedNodeName": "a"}}
    extender = planning(gpu_node("a"), pod("p", gpus=1), preempting)
    extender.add(gpu_node("a", unschedulable=True))

    extender.restart()

    assert extender.wait().nominations() == {"preempting": "a"}


def test_a_nomination_that_preemption_confirms_is_no_longer_ours():
    extender = planning(gpu_node("a"), pod("p", gpus=8))
    extender.add(pod("low", gpus=8, node="a", priority=-1))

    assert extender.preempt(extender.api.objects["Pod", "p"], {"a": ["low"]}) == {"a": (["low"], 0)}

    assert extender.wait().wait(5).nominations() == {"p": "a"}


def test_a_pause_is_reported_only_while_it_slows_somebody():
    extender = planning(gpu_node("a"), pod("p", gpus=1)).wait(30).wait()
    assert (extender.nominations(), extender.metric("plan_ahead_paused")) == ({}, 1)

    extender.end("p")

    assert extender.metric("plan_ahead_paused") == 0


def test_a_pod_that_only_waits_for_its_turn_gets_no_event_at_first():
    extender = planning(gpu_node("a"), pod("untried", gpus=8), pod("tried", gpus=16) | {"status": TRIED})

    asyncio.run(extender.wait(10).jobs.report())
    assert extender.events == [("tried", "Waiting")]

    asyncio.run(extender.wait(60).jobs.report())
    assert ("untried", "Waiting") in extender.events


def test_a_new_policy_voids_the_plan():
    extender = planning(gpu_node("a"), gpu_node("b"), pod("busy", gpus=4, node="a"), pod("p", gpus=1))
    assert extender.nominations() == {"p": "a"}

    extender.service.engine.policy = Policy.model_validate({"gpu": {"defaultPolicy": "spread"}})

    assert extender.wait().wait().nominations() == {"p": "b"}


def test_a_pod_that_another_writer_has_nominated_is_not_planned():
    assert (
        planning(*gpu_nodes("ab"), pod("p", gpus=1) | {"status": {"nominatedNodeName": "b"}}).queued() == {}
    )


def test_a_pod_between_filter_and_bind_keeps_its_room_and_its_nomination():
    extender = planning(gpu_node("a"), pod("p", gpus=8))
    extender.offered("p", ["a"])

    extender.add(pod("next", gpus=8))

    assert extender.wait(2).wait(1).nominations() == {"p": "a"}


def test_a_refused_nomination_is_left_to_kube_scheduler_for_a_moment():
    extender = planning(*gpu_nodes("ab"), pod("p", gpus=1, **annotations(gpu_models="A100")))
    planned = extender.nominations()["p"]
    extender.add(gpu_node(planned, card="T4"))
    extender.offered("p", [planned])

    assert extender.wait(0.5).nominations() == {"p": planned}
    assert extender.wait(2).nominations() == {}


def test_a_former_leaders_nomination_stays_if_preemption_has_chosen_the_same_node():
    extender = planning(gpu_node("a"), pod("p", gpus=8))
    nominated = extender.api.objects["Pod", "p"]
    extender.add(terminating(pod("low", gpus=8, node="a", priority=-1)))
    extender.add(nominated | {"status": nominated["status"] | TRIED})

    extender.restart()

    assert extender.wait().wait().nominations() == {"p": "a"}


def test_our_own_nomination_is_not_taken_for_one_from_preemption():
    extender = planning(gpu_node("a"), pod("p", gpus=8))

    assert (extender.nominations(), extender.cluster.holds.nominated) == ({"p": "a"}, {})


def test_nothing_stays_nominated_while_the_cache_is_stale():
    extender = planning(gpu_node("a"), pod("p", gpus=8))

    extender.service.cache.stale = True

    assert extender.wait().nominations() == {}


def test_a_pod_that_a_waiting_pods_hard_spread_counts_is_planned_but_not_nominated():
    counted, other = pod("counted", gpus=1, labels=WEB), pod("other", gpus=1)
    soft = pod("soft", gpus=1, topologySpreadConstraints=[spread_constraint(WEB) | SOFT])
    extender = planning(gpu_node("a", zone="z"), counted, other, soft)
    assert list(extender.nominations()) == ["counted", "other", "soft"]

    extender.add(pod("hard", gpus=1, labels=WEB, topologySpreadConstraints=[spread_constraint(WEB)]))
    assert (list(extender.wait().nominations()), len(extender.queued())) == (["other", "soft"], 4)

    extender.end("hard")
    assert "counted" in extender.wait().nominations()


def test_room_is_not_nominated_just_after_its_pods_were_named_as_victims():
    extender = planning(gpu_node("a"), pod("low", gpus=8, node="a", priority=-1))
    extender.preempt(pod("unseen", gpus=8), {"a": ["low"]})
    extender.end("low")

    extender.add(pod("p", gpus=8))

    assert extender.wait().nominations() == {}
    assert extender.wait(4).nominations() == {"p": "a"}


def test_a_gang_does_not_take_a_node_that_we_have_nominated_for_one_that_kube_scheduler_refuses():
    running = pod("low", gpus=8, node="c", priority=-1)
    extender = planning(*gpu_nodes("abc"), running, pod("p", gpus=1, nodeSelector={HOSTNAME: "b"}))
    extender.add(*gang("g", 2))

    extender.offered("g-0", ["a"])

    assert sorted(extender.wait(0.1).planned().values()) == ["a", "b"]
