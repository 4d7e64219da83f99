"""Gangs, held room, caps and claims go through the same plan."""

import time
from collections import Counter

import pytest

from tests.e2e.jobs.support import HOLD_SOON
from tests.e2e.plan_ahead.support import SETTLE_SECONDS, trainers
from tests.harness.builders import gang, gpu_nodes, pod
from tests.harness.dra_clusters import claimant, definitions, dra_nodes


def test_members_are_nominated_only_once_their_whole_gang_has_room(start):
    cluster = start(*gpu_nodes(f"gpu-{n}" for n in range(10)))
    cluster.start_ready_scheduler()
    cluster.queue(*gang("too-large", 11))
    cluster.api.wait_refused("too-large-10")
    assert cluster.proxy.seen["write", "pods/status"] == 0

    with cluster.scheduler_held_up():
        cluster.api.create_all(gang("fits", 80, gpus=1))

    assert set(Counter(cluster.wait_whole("fits", 80)).values()) == {8}
    assert cluster.outcomes("followed") > 0
    cluster.wait_nominated(0)
    assert cluster.bound("too-large") == {}


def test_no_pod_is_nominated_for_held_room(start):
    running = [pod(f"old-{node}", gpus=4, node=node) for node in "ab"]
    cluster = start(*gpu_nodes("ab"), *gpu_nodes("c", gpus=2), *running, *gang("big", 2), policy=HOLD_SOON)
    cluster.start_ready_scheduler()
    assert cluster.wait_held(2) == {"a", "b"}

    with cluster.scheduler_held_up():
        cluster.queue(*trainers(6))
        cluster.wait_nominated(2)
        time.sleep(SETTLE_SECONDS)
        assert set(cluster.api.nominations().values()) == {"c"}

    cluster.end("old-a", "old-b")
    assert cluster.wait_whole("big", 2) == ["a", "b"]


def test_nominations_stop_at_the_cap_of_a_team(start):
    team = {"name": "vision", "namespaces": ["default"], "gpus": [{"guaranteed": 4, "max": 10}]}
    cluster = start(*gpu_nodes("abcd"), policy={"teams": [team]})
    cluster.start_ready_scheduler()

    with cluster.scheduler_held_up():
        cluster.queue(*trainers(16))
        nominated = cluster.wait_nominated(10)
        time.sleep(SETTLE_SECONDS)
        assert cluster.api.nominations() == nominated

    cluster.api.wait_refused("p-015", "vision")
    cluster.wait_whole("p", 10)
    assert cluster.bound("p") == nominated


@pytest.mark.usefixtures("claim_controller")
def test_claims_are_packed_by_their_nominations(start):
    cluster = start(*definitions(), *dra_nodes("abcd"))
    cluster.start_ready_scheduler()

    with cluster.scheduler_held_up():
        cluster.queue(*(claimant(f"two-{n}", 2) for n in range(12)))
        nominated = cluster.wait_nominated(12)

    assert list(Counter(nominated.values()).values()) == [4, 4, 4]
    cluster.wait_whole("two", 12)
    assert cluster.bound("two") == nominated
