"""A team's `max`, in the verbs."""

import asyncio

import pytest

from extender.actions.nudger import Nudger
from extender.cluster.state import EXPECTED_SECONDS
from tests.harness.builders import filling, gang, gpu_node, namespace, pod, terminating
from tests.harness.in_process.extender import OBJECTS, InProcessExtender
from tests.harness.in_process.jobs import HOUR, aged
from tests.harness.team_builders import team, teams
from tests.unit.teams.support import KUEUE, LEAVE_TO_KUEUE, h100, reload, sharing, used

X = {"namespace": "x"}
CAP_8 = [team("x", cap=8)]
REASON = "team x would pass its cap of 8 H100 GPUs"


def test_a_pod_over_the_cap_still_gets_other_models_and_others_are_not_affected():
    rig = sharing(CAP_8, *h100("ab"), gpu_node("t", card="T4"), *filling("a", **X))

    found = rig.filter(pod("p", gpus=1, **X), ["b", "t"])

    assert (found.passed, found.unresolvable) == (["t"], {"b": REASON})
    assert rig.filter(pod("cpu", **X), ["b"]).passed == ["b"]
    assert rig.filter(pod("other", gpus=8), ["b"]).passed == ["b"]


def test_the_entry_without_models_caps_all_others_together():
    listed = [team("x", more=[{"max": 9}])]
    rig = sharing(listed, *h100("a"), gpu_node("t", card="T4"), gpu_node("u"), *filling("t", **X))
    found = rig.filter(pod("p", gpus=2, **X), ["a", "u"])
    assert found.unresolvable == {"u": "team x would pass its cap of 9 GPUs of other models"}


def test_pods_that_have_passed_filter_or_are_being_bound_count():
    rig = sharing(CAP_8, *h100("ab"), *(pod(name, gpus=4, **X) for name in "pqr"))
    assert [rig.offered(name, "a") for name in "pq"] == [["a"], ["a"]]
    assert rig.offered("r") == []
    assert rig.offered("p", "a") == ["a"]  # a retry does not count against itself

    assert [rig.bind(name, "a") for name in "pq"] == ["", ""]
    assert REASON in rig.bind("r", "b")


def test_a_terminating_pod_counts_until_it_is_gone():
    rig = sharing(CAP_8, *h100("ab"), terminating(pod("old", gpus=8, node="a", **X)), pod("new", gpus=1, **X))
    assert rig.offered("new", "b") == []
    rig.end("old")
    assert rig.offered("new", "b") == ["b"]


def test_a_nominated_pod_keeps_its_place_under_the_cap_even_against_a_higher_priority():
    nominee = pod("nominee", gpus=8, **X) | {"status": {"nominatedNodeName": "a"}}
    rig = sharing(CAP_8, *h100("ab"), nominee)
    assert rig.filter(pod("urgent", gpus=1, priority=9, **X), ["b"]).passed == []
    assert rig.offered("nominee", "a") == ["a"]


def test_nobody_is_preempted_and_no_room_is_held_for_a_pod_over_the_cap():
    waiting = aged(HOUR, pod("urgent", gpus=8, priority=9, **X))
    rig = sharing(CAP_8, *h100("ab"), *filling("a", **X), *filling("b", gpus=8), *waiting).wait()

    assert rig.preempt(waiting[0], {"b": ["b0"], "a": [f"a{n}" for n in range(8)]}) == {}
    assert rig.held() == {}
    reload(rig, team("x", cap=16))
    assert list(rig.wait().held().values()) == ["urgent"]


@pytest.mark.parametrize("evict_for", [(), ["gangs"]])
def test_a_gang_is_within_the_cap_as_a_whole_or_gets_nothing(evict_for):
    members = aged(HOUR, *gang("train", 3, gpus=4, priority=9, **X))
    rig = sharing(CAP_8, *h100("ab"), *filling("a"), *members, evict_for=evict_for).wait()

    assert rig.refusal("train-0") == f"with the whole pod group, {REASON}"
    assert (rig.planned(), rig.held(), rig.evicted) == ({}, {}, [])


def test_a_gang_that_has_a_plan_keeps_its_place_under_the_cap():
    rig = sharing(CAP_8, *h100("ab"), *gang("train", 2, gpus=4, **X)).wait()
    assert rig.filter(pod("urgent", gpus=1, priority=9, **X)).passed == []

    for name in ("train-0", "train-1"):
        (host,) = rig.offered(name)
        assert rig.bind(name, host) == ""


def test_a_gang_that_takes_any_model_uses_those_with_room():
    rig = sharing(CAP_8, *h100("ab"), gpu_node("t", card="T4"), *gang("train", 2, **X)).wait()
    assert len(rig.planned()) == 2
    assert "t" in rig.planned().values()


def test_lowering_a_cap_evicts_nobody():
    rig = sharing(
        [team("x", cap=8), team("y", 8)], *h100("a"), *filling("a", **X), evict_for=["teams", "gangs"]
    )
    reload(rig, team("x", cap=1), team("y", 8))
    assert (rig.wait().evicted, used(rig)) == ([], {("x", "H100"): 8})


@pytest.mark.parametrize(
    ("settings", "passed"),
    [({}, []), (LEAVE_TO_KUEUE, ["b"])],
)
def test_a_pod_that_kueue_has_admitted_passes_only_if_the_policy_says_so(settings, passed):
    rig = sharing(CAP_8, *h100("ab"), *filling("a", **X, **KUEUE), **settings)
    assert rig.filter(pod("p", gpus=1, **X, **KUEUE), ["b"]).passed == passed
    assert rig.filter(pod("q", gpus=1, **X), ["b"]).passed == []


@pytest.mark.parametrize("enforcement", ["shadow", "passThrough"])
def test_the_off_switch_lifts_caps(enforcement):
    rig = sharing([team("x", cap=0)], *h100("a"), pod("p", gpus=1, **X), enforcement=enforcement)
    assert (rig.offered("p"), rig.bind("p", "a")) == (["a"], "")


def test_with_no_cluster_there_are_no_caps():
    rig = InProcessExtender(*h100("a"), form=OBJECTS, no_cluster=True, policy=teams(team("x", cap=0)))
    assert rig.filter(pod("p", gpus=1, **X)).passed == ["a"]


def test_a_pod_waits_until_its_namespace_is_known_if_that_could_cap_it():
    selecting = {"name": "red", "namespaceSelector": {"matchLabels": {"c": "red"}}, "gpus": [{"max": 0}]}
    rig = sharing([selecting], *h100("a"), pod("p", gpus=1, **X))
    assert "the pod's team is not known" in rig.refusal("p")
    rig.add(namespace("x"))
    assert rig.offered("p") == ["a"]


@pytest.mark.parametrize("relief", ["a pod ends", "the cap rises", "a pod that had passed never comes"])
def test_a_refused_pod_is_nudged_once_there_is_room_under_the_cap(relief):
    old, patched = pod("old", gpus=8, node="a" if relief.endswith(("ends", "rises")) else None, **X), []
    rig = sharing(CAP_8, *h100("ab"), old, pod("new", gpus=1, **X))
    service = rig.service
    service.nudger = Nudger(service.engine, rig.api, service.leadership, service.metrics)

    async def patch(kind, name, namespace, changes):
        patched.append(name)

    rig.api.patch = patch
    assert (rig.offered("old", "a"), rig.offered("new", "b")) == (["a"], [])
    asyncio.run(service.nudger.round())
    assert patched == []

    if relief == "a pod ends":
        rig.end("old")
    elif relief == "the cap rises":
        reload(rig, team("x", cap=9))
    else:
        rig.now += EXPECTED_SECONDS + 1
    asyncio.run(service.nudger.round())
    assert patched == ["new"]


def test_a_lost_members_place_under_the_cap_is_kept_for_its_replacement():
    rig = sharing(CAP_8, *h100("ab"), *gang("train", 2, "aa", gpus=4, **X))
    rig.end("train-1")
    assert rig.filter(pod("other", gpus=1, **X), ["b"]).passed == []

    rig.add(gang("train", 2, [None] * 3, gpus=4, **X)[2])
    assert len(rig.wait().offered("train-2")) == 1
