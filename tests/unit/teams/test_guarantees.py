"""What a guarantee does with no reclaim: it resists priorities, and goes first for held room."""

import pytest

from extender.placement.cycle import Cycle
from extender.placement.queueing.line import line_of
from extender.placement.queueing.turns import guaranteed_jobs
from extender.placement.steps import complete
from tests.harness.builders import filling, gang, pod, with_uid
from tests.harness.in_process.jobs import HOUR, aged
from tests.harness.team_builders import team
from tests.unit.teams.support import h100, reload, sharing, used

X, Y = {"namespace": "x"}, {"namespace": "y"}


def built_in_victims(rig, *pods):
    members = [rig.service.read_pod(with_uid(each)) for each in pods]
    plan = complete(Cycle(rig.service.engine).decide(members, may_preempt=True))
    return sorted(victim.name for each in plan.placements for victim in each.victims)


@pytest.mark.parametrize(
    ("guarantee", "options", "is_preempted"),
    [
        (8, X, False),
        (8, {}, False),
        (7, X, False),
        (6, X, True),
        (8, Y, True),
        (8, {"priority": 2_000_000_000}, True),
    ],
)
def test_priority_takes_only_borrowed_gpus_from_another_team(guarantee, options, is_preempted):
    rig = sharing([team("x"), team("y", guarantee)], *h100("a"), *filling("a", **Y))
    urgent = pod("urgent", gpus=2, **{"priority": 9} | options)

    assert bool(rig.preempt(urgent, {"a": ["a0", "a1"]})) == is_preempted
    assert len(built_in_victims(rig, urgent)) == 2 * is_preempted


def test_a_guaranteed_victim_of_kube_schedulers_is_replaced_by_one_that_may_go():
    running = pod("theirs", gpus=4, node="a", **Y), pod("own", gpus=4, node="a", priority=1, **X)
    rig = sharing([team("x", 4), team("y", 4)], *h100("a"), *running)
    assert rig.preempt(pod("urgent", gpus=4, priority=9, **X), {"a": ["theirs"]}) == {"a": (["own"], 0)}


def test_one_replacement_victim_is_not_named_for_two_pods():
    running = pod("theirs", gpus=4, node="a", **Y), pod("own", gpus=4, node="a", priority=1, **X)
    first, second = (pod(name, gpus=4, priority=9, **X) for name in ("first", "second"))
    rig = sharing([team("x", 4), team("y", 4)], *h100("a"), *running, first, second)
    assert [bool(rig.preempt(each, {"a": ["theirs"]})) for each in (first, second)] == [True, False]


@pytest.mark.parametrize(("guarantee", "victims"), [(8, 2), (9, 0)])
def test_a_gang_preempts_no_more_than_is_borrowed_on_all_nodes_together(guarantee, victims):
    rig = sharing([team("y", guarantee)], *h100("abc"), *filling("abc", gpus=8, **Y))
    assert len(built_in_victims(rig, *gang("train", 2, priority=9))) == victims


def test_pods_that_preempt_in_a_burst_share_what_was_borrowed():
    first, second = (pod(name, gpus=8, priority=9) for name in ("first", "second"))
    rig = sharing([team("y", 8)], *h100("ab"), *filling("ab", gpus=8, **Y))

    (taken,) = rig.preempt(first, {"a": ["a0"], "b": ["b0"]})
    (other,) = {"a", "b"} - {taken}

    assert rig.preempt(second, {other: [f"{other}0"]}) == {}
    assert rig.preempt(first, {other: [f"{other}0"]})  # its own first choice does not count against it


def test_gangs_that_preempt_in_a_burst_share_what_was_borrowed():
    gangs = *gang("one", 2, priority=9), *gang("two", 2, priority=9)
    rig = sharing([team("y", 16)], *h100("abcd"), *filling("abcd", gpus=8, **Y), *gangs, evict_for=["gangs"])
    assert len(rig.wait().wait(6).evicted) == 2


def test_a_pod_that_is_about_to_be_nominated_counts_against_its_cap():
    rig = sharing([team("x", cap=8)], *h100("ab"), *filling("ab", gpus=8))
    first, second = (pod(name, gpus=8, priority=9, **X) for name in ("first", "second"))
    assert (list(rig.preempt(first, {"a": ["a0"]})), rig.preempt(second, {"b": ["b0"]})) == (["a"], {})


def test_with_teams_the_one_candidate_is_the_one_that_kube_scheduler_would_pick():
    running = *filling("a", gpus=4), *aged(HOUR, *filling("b", gpus=8)), *aged(1, *filling("c", gpus=8))
    rig = sharing([team("x")], *h100("abcd"), *running, *filling("d", gpus=8, priority=1))
    offered = {"a": ["a0", "a1"], "b": ["b0"], "c": ["c0"], "d": ["d0"]}
    assert list(rig.preempt(pod("urgent", gpus=8, priority=9), offered)) == ["c"]


def test_a_guaranteed_gang_is_not_broken_through_its_launcher():
    launcher, worker = gang("train", 2, "ab", gpus=0, cpu=20, **Y)[0], gang("train", 2, "ab", **Y)[1]
    rig = sharing([team("y", 8)], *h100("ab"), launcher, worker)
    assert rig.preempt(pod("urgent", cpu=20, priority=9), {"a": ["train-0"]}) == {}


def test_a_gang_is_guaranteed_as_a_whole():
    rig = sharing([team("y", 8)], *h100("ab"), *gang("train", 2, "ab", **Y))
    assert rig.preempt(pod("urgent", gpus=8, priority=9), {"a": ["train-0"]}) == {}


def test_a_team_below_its_guarantee_goes_first_for_held_room():
    waiting = *aged(2 * HOUR, pod("older", gpus=8, priority=9, **X)), *aged(HOUR, pod("owed", gpus=8, **Y))
    objects = *h100("a"), pod("running", gpus=4, node="a"), *waiting
    assert sharing([team("x"), team("y", 7)], *objects).wait().held() == {"a": "older"}

    rig = sharing([team("x"), team("y", 8)], *objects).wait()

    assert rig.held() == {"a": "owed"}
    assert rig.filter(pod("small", gpus=1, priority=9, **X)).unresolvable == {
        "a": "room on the node is held for a job within its team's guarantee"
    }
    rig.end("running")
    assert (rig.offered("older"), rig.offered("owed")) == ([], ["a"])


def test_only_as_many_jobs_go_first_as_the_guarantee_covers():
    waiting = (
        *aged(2 * HOUR, pod("older", gpus=8, **X)),
        *aged(HOUR, *(pod(n, gpus=8, **Y) for n in ("y1", "y2"))),
    )
    rig = sharing(
        [team("x"), team("y", 8)], *h100("ab"), *filling("ab"), *waiting, queueing={"maxHeldPercent": 100}
    )
    assert sorted(rig.wait().held().values()) == ["older", "y1"]


def test_room_that_is_held_for_a_borrower_does_not_keep_out_a_guaranteed_pod():
    objects = *h100("a"), pod("running", gpus=4, node="a"), *aged(HOUR, pod("large", gpus=8, **X))
    rig = sharing([team("x"), team("y", 2)], *objects).wait()
    assert [rig.filter(pod("p", gpus=gpus, **Y)).passed for gpus in (3, 2)] == [[], ["a"]]


def test_a_reload_during_a_pause_does_not_stop_the_search_for_guaranteed_jobs():
    waiting = [pod(name, gpus=gpus, **Y) for name, gpus in (("p", 2), ("q", 4))]
    rig = sharing([team("y", 8)], *h100("a"), *waiting)
    steps = guaranteed_jobs(rig.service.engine, line_of(rig.cluster, map(rig.service.read_pod, waiting)))
    next(steps)

    reload(rig, team("y", 2))
    used(rig)  # as any verb would

    assert [job.first.pod.name for job in complete(steps)] == ["p"]


def test_room_that_a_team_frees_for_its_own_pod_is_not_taken_by_a_more_urgent_one():
    rig = sharing([team("y", 8)], *h100("a"), *filling("a", gpus=8, **Y))
    assert rig.preempt(pod("own", gpus=8, priority=1, **Y), {"a": ["a0"]})
    assert rig.preempt(pod("urgent", gpus=8, priority=9), {"a": ["a0"]}) == {}
