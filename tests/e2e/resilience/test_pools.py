"""`--node-selector`: one release per pool, which keeps no pod of the others."""

import math

import pytest

from tests.e2e.extender.stack import capped, refusals
from tests.harness.builders import node, pod
from tests.harness.waiting import wait_until

WEB, POOL = {"app": "web"}, {"pool": "ours"}


def relabel(stack):
    stack.api.patch("Node", "other", {"metadata": {"labels": POOL}})


def register_again(stack):
    stack.api.delete("Node", "other")
    stack.api.create(node("other", labels=POOL))


@pytest.mark.parametrize("join", [relabel, register_again])
def test_a_node_that_joins_the_pool_takes_no_pod_until_those_on_it_are_counted(serving, join):
    stack = serving("--node-selector=pool=ours")
    extender, probe = stack.extender, pod("probe", **capped(WEB, 1))
    stack.given(node("ours", labels=POOL), node("other"))
    stack.api.create(pod("resident", node="other", labels=WEB))
    stack.api.create(pod("marker", node="ours", labels=WEB))
    wait_until(lambda: refusals(extender.filter(probe, ["ours"])), "both pods to have been seen")
    assert extender.metric("cache_objects", kind="pods") == 1

    def refusal():
        reply = extender.filter(probe, ["other"])
        assert reply["NodeNames"] == []
        return refusals(reply)["other"]

    assert "--node-selector" in refusal()
    stack.proxy.faults.list_delay = math.inf
    join(stack)
    wait_until(lambda: "not yet known" in refusal(), "the node to join")

    stack.proxy.heal()
    wait_until(lambda: "maxPerDomain" in refusal(), "its pods to be counted")
    stack.api.delete("Pod", "resident")
    stack.wait_passes(probe, "other")
