"""The safeguards of `--evict-for gangs`."""

import logging

import pytest

from tests.harness.builders import app_budget, filling, gang, gpu_nodes, owned, pod
from tests.harness.in_process.jobs import HOUR, MINUTE, InProcessJobs, aged


def evicting(*objects, **eviction):
    return InProcessJobs(*objects, evict_for=["gangs"], policy={"eviction": eviction}).wait()


def urgent(name="train", size=2):
    return gang(name, size, priority=9)


def test_a_dry_run_only_logs(caplog):
    caplog.set_level(logging.INFO)

    rig = evicting(*gpu_nodes("ab"), *filling("ab", gpus=8), *urgent(), dryRun=True)

    (record,) = (each for each in caplog.records if each.message == "would evict")
    assert (sorted(record.victims), rig.evicted) == (["default/a0", "default/b0"], [])


def test_young_pods_are_spared_and_so_is_everybody_if_the_gang_needs_one():
    running = *aged(HOUR, *filling("a", gpus=8)), *filling("b", gpus=8)
    rig = evicting(*gpu_nodes("ab"), *running, *urgent(), minRunTime="10m")

    assert rig.wait(9 * MINUTE).evicted == []
    assert sorted(rig.wait(MINUTE).evicted) == ["a0", "b0"]


@pytest.mark.parametrize(
    "spared",
    [
        [owned(pod("b0", gpus=8, node="b"), "agent", "DaemonSet")],
        [pod("b0", gpus=8, node="b", annotations={"karpenter.sh/do-not-disrupt": "true"})],
        [pod("b0", gpus=8, node="b", labels={"app": "db"}), app_budget("db", 0)],
    ],
    ids=["DaemonSet", "opts out", "budget"],
)
def test_nobody_is_evicted_if_one_needed_victim_is_spared(spared):
    assert evicting(*gpu_nodes("ab"), *filling("a", gpus=8), *spared, *urgent()).evicted == []


def test_the_rate_limit_delays_the_second_gang_and_never_splits_one():
    gangs = *urgent("first"), *urgent("second")
    rig = evicting(*gpu_nodes("abcd"), *filling("abcd", gpus=4), *gangs, maxPodsPerMinute=3)

    assert len(rig.wait(30).evicted) == 4
    assert len(rig.wait(31).evicted) == 8


def test_a_victim_that_the_api_server_refuses_costs_no_other_and_is_passed_over():
    running = *filling("ab", gpus=8), *filling("c", gpus=8, priority=5)
    rig = InProcessJobs(*gpu_nodes("abc"), *running, *urgent(), evict_for=["gangs"])
    rig.guarded.add("b0")

    assert rig.wait().evicted == []
    assert {("train-0", "FailedPreemption"), ("train-1", "FailedPreemption")} <= set(rig.events)
    assert sorted(rig.wait().evicted) == ["a0", "c0"]


def succeeded(raw):
    return raw | {"status": {"phase": "Succeeded"}}


def test_the_bound_part_of_a_gang_that_never_completed_is_evicted_after_the_timeout():
    rig = evicting(*gpu_nodes("a"), *gang("train", 2, ["a", None]))

    assert rig.wait(4 * MINUTE).evicted == []
    assert rig.wait(MINUTE).evicted == ["train-0"]


@pytest.mark.parametrize(
    "members",
    [
        [*aged(HOUR, gang("train", 2, "a")[0]), gang("train", 2)[1]],
        [*gang("train", 4, ["a", None, None]), succeeded(gang("train", 4, "aaaa")[3])],
        [gang("train", 2, "a", gpus=0)[0], gang("train", 2, gpus=9)[1]],
    ],
    ids=["a replacement waits", "it is finishing", "it idles no GPU"],
)
def test_the_bound_part_stays_if(members):
    assert evicting(*gpu_nodes("a"), *members).wait(HOUR).evicted == []
