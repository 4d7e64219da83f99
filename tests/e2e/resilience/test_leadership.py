"""Two replicas, one writer."""

from concurrent.futures import ThreadPoolExecutor

from tests.harness.builders import capped, node, pod
from tests.harness.replicas import assert_stands_by, binds_sent_by, post, wait_leads
from tests.harness.waiting import wait_until

ONE_PER_NODE = capped({"app": "web"}, 1)


def test_a_standby_is_ready_but_answers_no_verb_and_takes_over_when_the_leader_is_stopped(start_replicas):
    # The waits below are shorter than this Lease, so only its release can explain the handover.
    replicas = start_replicas(lease_seconds=40)
    leader, standby = replicas.by_name["a"], replicas.by_name["b"]
    first, rival, _ = leader.given(pod("first", **ONE_PER_NODE), pod("rival", **ONE_PER_NODE), node("only"))
    replicas.wait_label_on(leader)
    assert standby.extender.probe("/readyz") == 200
    for verb in ("filter", "prioritize", "bind", "preempt"):
        reply = post(standby.extender, verb, {"PodName": "rival", "Node": "only"})
        assert (reply.status_code, reply.headers["Connection"]) == (503, "close")
    assert binds_sent_by(standby) == 0

    leader.proxy.faults.write_delay = 1
    with ThreadPoolExecutor() as pool:
        under_way = pool.submit(leader.extender.bind, first, "only")
        wait_until(lambda: binds_sent_by(leader), "the bind to be under way")
        assert leader.extender.process.stop() == 0
        assert under_way.result() == ""

    wait_until(lambda: standby.extender.metric("leader"), "the handover", timeout=25)
    assert "maxPerDomain" in standby.extender.bind(rival, "only")
    replicas.wait_label_on(standby)


def test_a_leader_that_cannot_renew_stops_answering_and_loses_the_label(start_replicas):
    replicas = start_replicas(lease_seconds=3)
    old = replicas.leader()
    new = replicas.other_than(old)
    replicas.wait_label_on(old)

    old.proxy.faults.throttle = 10**6

    wait_leads(new)
    assert_stands_by(old)
    replicas.wait_label_on(new)
