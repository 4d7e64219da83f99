"""A rule that cannot be met. An autoscaler does not see it, so no new node will come to help."""

import time
from datetime import datetime

import pytest

from tests.e2e.spread.support import spread, wait_failure_event
from tests.harness.builders import BUILT_IN, WEB, node, pod
from tests.harness.cluster import NUDGED

PEERS = {"labelSelector": {"matchLabels": WEB}}
RELAX_SECONDS = 4
UNMEETABLE = {
    "skew": {"maxSkew": 1},
    "ratio": {"ratio": {"a": 1, "b": 9}},
    "domains": {"enoughDomains": 2},
}


@pytest.fixture
def lopsided(cluster):
    """Zone a has a replica. Zone b should get the next, but is full. The scheduler is known to be up."""
    cluster.given(node("a-0", zone="a"), node("b-0", zone="b"), pod("filler", node="b-0", cpu=32))
    cluster.start_scheduler()
    assert cluster.place(pod("first", labels=WEB)) == "a-0"
    return cluster


def test_a_rule_that_does_not_ask_to_be_hard_keeps_no_pod_waiting(lopsided):
    for name, fields in UNMEETABLE.items():
        assert lopsided.place(pod(name, labels=WEB, **spread(**fields, **PEERS))) == "a-0"


@pytest.mark.parametrize("scheduler", ["default-scheduler", BUILT_IN])
def test_a_hard_rule_relaxes_at_its_time_in_a_quiet_cluster(lopsided, scheduler):
    api = lopsided.api
    # One pod, since a second one's bind would be an event that could wake the first.
    rule = spread(maxSkew=1, maxPerDomain=1, relaxAfter=f"{RELAX_SECONDS}s", **PEERS)
    created = api.create(pod("second", labels=WEB, schedulerName=scheduler, **rule))
    due = datetime.fromisoformat(created["metadata"]["creationTimestamp"]).timestamp() + RELAX_SECONDS

    # Left alone, either scheduler would try again after five minutes, long after this wait has failed.
    assert api.wait_bound("second") == "a-0"

    assert time.time() >= due
    wait_failure_event(api, "second", "maxPerDomain of 1")
    nudged = api.get("Pod", "second")["metadata"]["annotations"].get(NUDGED)
    assert scheduler == BUILT_IN or datetime.fromisoformat(nudged).timestamp() >= due


def test_a_wrong_rule_gives_an_event_that_names_the_field_and_mending_it_is_enough(lopsided):
    api = lopsided.api
    for scheduler in ("default-scheduler", BUILT_IN):
        api.create(pod(scheduler, schedulerName=scheduler, **spread(relaxAfter="soon", **PEERS)))
        wait_failure_event(api, scheduler, "kube-extender.io/spread: relaxAfter: must be a duration")

        api.patch("Pod", scheduler, {"metadata": spread(**PEERS)})

        assert api.wait_bound(scheduler) == "a-0"
