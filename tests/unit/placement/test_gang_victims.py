"""A gang's victims make room for all of it, and none could be spared."""

import random

import pytest

from extender.placement.cycle import Cycle
from extender.placement.steps import complete
from tests.harness.builders import (
    HOSTNAME,
    app_budget,
    filling,
    gang,
    gpu_nodes,
    pod,
    terminating,
)
from tests.harness.in_process.engine import InProcessEngine


def decide(objects, members):
    """The members' nodes by name, and the victims that still live."""
    rig = InProcessEngine(*objects)
    found = complete(Cycle(rig.engine).decide([rig.read(each) for each in members], True)).placements
    victims = {victim.name for each in found for victim in each.victims if not victim.terminating}
    return {each.pod.name: each.node for each in found}, victims


def urgent(size, **options):
    return gang("urgent", size, priority=10, **options)


def test_lone_pods_go_before_a_job_and_a_small_job_before_a_large_one():
    running = [*gang("large", 3, "abc"), *gang("small", 2, "de"), *filling("f", gpus=4)]

    assert decide([*gpu_nodes("abcdef"), *running], urgent(3))[1] == {"f0", "f1", "small-0", "small-1"}


def test_a_lower_priority_counts_for_more_than_fewer_jobs():
    running = [*gang("one", 2, "ab", priority=5), *gang("two", 1, "c"), *gang("three", 1, "d")]

    assert decide([*gpu_nodes("abcd"), *running], urgent(2))[1] == {"two-0", "three-0"}


@pytest.mark.parametrize(("broken", "other"), ["ab", "ba"])
def test_a_gang_that_is_broken_already_loses_the_next_pod_too(broken, other):
    first, second = gang(broken, 2, [f"{broken}", f"{broken}".upper()])
    running = [terminating(first), second, *gang(other, 2, [other, other.upper()])]

    assert decide([*gpu_nodes("abAB"), *running], urgent(2))[1] == {f"{broken}-1"}


def test_a_budget_is_counted_across_the_members_and_is_broken_only_as_a_last_resort():
    guarded = [*filling("ab", gpus=8, labels={"app": "db"}), app_budget("db", 1)]
    cluster = [*gpu_nodes("abc"), *guarded, *filling("c", gpus=8, priority=5)]

    assert "c0" in decide(cluster, urgent(2))[1]
    assert decide(cluster, urgent(3))[1] == {"a0", "b0", "c0"}


@pytest.mark.parametrize("running", [[], filling("abc", gpus=8)], ids=["free", "by preemption"])
@pytest.mark.parametrize("node", "abc")
def test_a_small_member_with_one_possible_node_is_not_crowded_out_by_its_fellows(running, node):
    members = [*urgent(3)[:2], urgent(3, gpus=1, nodeSelector={HOSTNAME: node})[2]]

    nodes, _ = decide([*gpu_nodes("abc"), *running], members)

    assert (nodes["urgent-2"], sorted(nodes.values())) == (node, ["a", "b", "c"])


def test_a_gang_that_may_not_preempt_does_not():
    assert decide([*gpu_nodes("ab"), *filling("ab")], urgent(2, preemptionPolicy="Never")) == ({}, set())


@pytest.mark.parametrize("seed", [*range(60), 1791])
def test_on_a_random_cluster_it_starts_if_it_can_and_no_victim_could_be_spared(seed):
    dice, nodes, running = random.Random(seed), "abcde", {}
    for node in nodes:
        free = 8
        while (gpus := dice.choice((1, 2, 4, 8))) <= free:
            free -= gpus
            running[f"{node}{free}"] = node, gpus, dice.choice((0, 0, 5, 10))
    objects = [
        pod(name, gpus=gpus, node=node, priority=priority, labels={"job-name": dice.choice(("", "x", "y"))})
        for name, (node, gpus, priority) in running.items()
    ]
    size, each = dice.randint(2, 6), dice.choice((2, 4, 8))

    def seats(gone):
        used = [(node, gpus) for name, (node, gpus, _) in running.items() if name not in gone]
        return sum((8 - sum(gpus for on, gpus in used if on == node)) // each for node in nodes)

    placed, victims = decide([*gpu_nodes(nodes), *objects], urgent(size, gpus=each))

    lower = {name for name, (_, _, priority) in running.items() if priority < 10}
    assert len(placed) == (size if seats(lower) >= size else 0)
    assert victims <= lower
    assert seats(victims) >= len(placed)
    assert all(seats(victims - {spared}) < size for spared in victims)
