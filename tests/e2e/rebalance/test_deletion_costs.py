"""Deletion costs, as read by the real ReplicaSet controller."""

import json

from extender.rebalance import rounds
from tests.e2e.rebalance.cluster import app
from tests.harness.builders import ZONE, node, spread_constraint
from tests.harness.rebalance_policies import policy_document
from tests.harness.waiting import wait_until

COST = "controller.kubernetes.io/pod-deletion-cost"
NO_MOVES = policy_document({"RemoveFailedPods": {}})
NODES = [node(name, zone=name[0]) for name in ("a1", "a2", "a3", "b1")]
# Left to itself, a ReplicaSet first takes pods from the node that has the most, and so empties zone b.
PLACES = {"a1": 1, "a2": 1, "a3": 1, "b1": 3}


def spreading(name):
    return app(name, PLACES, topologySpreadConstraints=[spread_constraint({"app": name}, hard=False)])


def costs(cluster, name):
    return [each["metadata"].get("annotations", {}).get(COST) for each in cluster.pods(name)]


def set_cost(cluster, name, cost):
    cluster.api.patch(
        "Pod", cluster.pods(name)[0]["metadata"]["name"], {"metadata": {"annotations": {COST: cost}}}
    )


def zones_after_scaling(cluster, name, replicas):
    cluster.api.patch("Deployment", name, {"spec": {"replicas": replicas}})
    wait_until(lambda: len(cluster.pods(name)) == replicas, f"{name} to shrink")
    return "".join(sorted(each[0] for each in cluster.spread(name).elements()))


def test_scaling_down_keeps_the_spread(cluster, rebalancer, proxy):
    rule = {"topologyKey": ZONE, "ratio": {"a": 1, "b": 3}}
    weighted = app("weighted", PLACES, annotations={"kube-extender.io/spread": json.dumps(rule)})
    cluster.given(NODES, spreading("even"), weighted, spreading("theirs"), app("plain", PLACES))
    set_cost(cluster, "theirs", "7")

    for _ in range(2):  # the second round has nothing to write
        rebalancer.apply(NO_MOVES, "--deletion-costs")
        assert proxy.seen["write", "pods"] == 12
    assert (costs(cluster, "theirs"), costs(cluster, "plain")) == (["7"] + [None] * 5, [None] * 6)
    assert zones_after_scaling(cluster, "plain", 4) == "aaab"
    assert zones_after_scaling(cluster, "even", 4) == "aabb"
    assert zones_after_scaling(cluster, "even", 2) == "ab"
    assert zones_after_scaling(cluster, "weighted", 4) == "abbb"


def test_a_cost_that_someone_sets_during_the_round_stays(cluster, rebalancer, monkeypatch):
    def overtaken(survey, policy):
        changes = cost_changes(survey, policy)
        versions = [change.pod.resource_version for change in changes]
        set_cost(cluster, "web", "7")
        wait_until(lambda: [change.pod.resource_version for change in changes] != versions, "the watch")
        return changes

    cost_changes = rounds.cost_changes
    monkeypatch.setattr(rounds, "cost_changes", overtaken)
    cluster.given(NODES, spreading("web"))

    rebalancer.apply(NO_MOVES, "--deletion-costs")
    assert costs(cluster, "web")[0] == "7"
