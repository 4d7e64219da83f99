"""SIGKILL at each step of a gang's start, with a restart or a failover."""

from contextlib import ExitStack

import pytest

from tests.e2e.jobs.support import EVICTING, HOLD_SOON, URGENT, JobsCluster
from tests.harness.builders import filling, gang, gpu_nodes, pod
from tests.harness.replicas import ExtenderReplicas
from tests.harness.waiting import wait_until

GRACEFUL = {"terminationGracePeriodSeconds": 300}


@pytest.fixture(params=[None, 2], ids=["restart", "failover"])
def replicas(request, control_plane, certs, api):
    with ExitStack() as made:
        options = {"lease_seconds": request.param, "policy": HOLD_SOON, "kind": JobsCluster}
        yield made.enter_context(ExtenderReplicas(control_plane, certs, *EVICTING, **options))


def crash(replicas, meanwhile=lambda: None):
    leader = replicas.leader()
    leader.extender.process.kill()
    leader.proxy.heal()
    meanwhile()
    if not replicas.service:
        leader.extender.start()
    return replicas.leader()


def test_a_gang_that_was_planned_or_partly_bound_is_finished_before_a_rival_gets_its_room(replicas):
    cluster = replicas.leader()
    members = cluster.given(*gpu_nodes("abcd"), *gang("train", 4))[4:]
    (node,) = cluster.extender.filter(members[0], list("abcd"))["NodeNames"]
    cluster = crash(replicas)  # planned
    (node,) = cluster.extender.filter(members[0], list("abcd"))["NodeNames"]
    assert cluster.extender.bind(members[0], node) == ""

    if replicas.service:
        replicas.other_than(cluster).extender.start()
    cluster = crash(replicas, lambda: replicas.api.create(pod("rival", gpus=1)))  # partly bound

    assert cluster.extender.filter(replicas.api.get("Pod", "rival"), list("abcd"))["NodeNames"] == [node]
    replicas.start_scheduler()
    assert cluster.wait_whole("train", 4) == list("abcd")


def test_held_room_survives(replicas):
    cluster = replicas.leader()
    cluster.given(*gpu_nodes("abc"), *filling("abc", gpus=4), *gang("train", 2))
    replicas.start_scheduler()
    held = cluster.wait_held(2)
    before = cluster.held()

    def free_some():
        cluster.end(*(f"{node}0" for node in held))
        replicas.api.create(pod("rival", gpus=1))

    cluster = crash(replicas, free_some)

    replicas.api.wait_refused("rival", "held for a job")
    assert cluster.held() == before
    cluster.end(*(f"{node}1" for node in held))
    assert set(cluster.wait_whole("train", 2)) == held


def test_an_eviction_that_was_cut_short_is_finished_with_no_further_job_broken(replicas):
    cluster = replicas.leader()
    cluster.given(*gpu_nodes("abcd"), *gang("one", 2, "ac", **GRACEFUL), *gang("two", 2, "bd", **GRACEFUL))

    def left():
        return len(cluster.living("one") | cluster.living("two"))

    cluster.proxy.faults.reply_delay = 0.3
    replicas.api.create_all(gang("train", 2, **URGENT))
    wait_until(lambda: left() < 4, "the first eviction")

    cluster = crash(replicas, lambda: replicas.api.create(pod("rival", gpus=8)))

    replicas.start_scheduler()
    wait_until(lambda: left() == 2, "the second eviction")
    (broken,) = (job for job in ("one", "two") if not cluster.living(job))
    cluster.end(*cluster.bound(broken))
    cluster.wait_whole("train", 2)
    assert left() == 2
    wait_until(lambda: not cluster.held("kube-extender.io/reservations"), "the reservations to be removed")
