"""`--node-selector`: one release per pool, which keeps no pod of the others."""

import math

import pytest

from tests.harness.builders import capped, node, pod
from tests.harness.cluster import refusals
from tests.harness.waiting import wait_until

WEB, POOL = {"app": "web"}, {"pool": "ours"}


def relabel(cluster):
    cluster.api.patch("Node", "other", {"metadata": {"labels": POOL}})


def register_again(cluster):
    cluster.api.delete("Node", "other")
    cluster.api.create(node("other", labels=POOL))


@pytest.mark.parametrize("join", [relabel, register_again])
def test_a_node_that_joins_the_pool_takes_no_pod_until_those_on_it_are_counted(serving, join):
    cluster = serving("--node-selector=pool=ours")
    extender, probe = cluster.extender, pod("probe", **capped(WEB, 1))
    cluster.given(node("ours", labels=POOL), node("other"))
    cluster.api.create(pod("resident", node="other", labels=WEB))
    cluster.api.create(pod("marker", node="ours", labels=WEB))
    wait_until(lambda: refusals(extender.filter(probe, ["ours"])), "both pods to have been seen")
    assert extender.metric("cache_objects", kind="pods") == 1

    def refusal():
        reply = extender.filter(probe, ["other"])
        assert reply["NodeNames"] == []
        return refusals(reply)["other"]

    assert "--node-selector" in refusal()
    cluster.proxy.faults.list_delay = math.inf
    join(cluster)
    wait_until(lambda: "not yet known" in refusal(), "the node to join")

    cluster.proxy.heal()
    wait_until(lambda: "maxPerDomain" in refusal(), "its pods to be counted")
    cluster.api.delete("Pod", "resident")
    cluster.wait_passes(probe, "other")
