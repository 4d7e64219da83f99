"""Deployments through the real controllers and kube-scheduler, with every replica waiting at once."""

from collections import Counter

import pytest

from tests.e2e.spread.support import in_either_mode, per_domain, spread
from tests.harness.builders import ZONE, deployment, gpu_node, node, pod, spread_constraint
from tests.harness.waiting import wait_until

CAPACITY = "karpenter.sh/capacity-type"

pytestmark = pytest.mark.usefixtures("controller_manager")


def release(cluster, workload):
    """Start the scheduler only once all the replicas exist."""
    cluster.api.create(workload)
    replicas = workload["spec"]["replicas"]
    wait_until(lambda: cluster.api.count("Pod") == replicas, f"{replicas} replicas to be created")
    cluster.start_scheduler()


def wait_settled(cluster, bound, refusal):
    def settled():
        waiting = cluster.api.list("Pod", fieldSelector="spec.nodeName=")
        messages = [each["status"].get("conditions", [{}])[0].get("message", "") for each in waiting]
        placed = cluster.api.count("Pod", fieldSelector="spec.nodeName!=")
        return placed >= bound and all(refusal in message for message in messages)

    wait_until(settled, lambda: f"{bound} pods to be bound and the rest refused: {cluster.api.placements()}")
    return cluster.api.placements()


@pytest.mark.parametrize(
    ("cluster", "hardness"), [("advise", "ScheduleAnyway"), ("decide", "DoNotSchedule")], indirect=["cluster"]
)
def test_a_hundred_replicas_end_within_one_pod_of_their_ratio(cluster, hardness):
    # Most of the room is where the fewest pods should go.
    sizes = {"spot": 2, "on-demand": 6}
    cluster.given(
        *(node(f"{kind}-{n}", labels={CAPACITY: kind}) for kind in sizes for n in range(sizes[kind]))
    )
    rule = spread(CAPACITY, ratio={"spot": 70, "on-demand": 30}, whenUnsatisfiable=hardness)

    release(cluster, deployment("web", 100, **rule))

    assert abs(per_domain(cluster.wait_all_bound(100))["spot"] - 70) <= 1


@in_either_mode
def test_a_cap_holds_when_the_replicas_outnumber_it_and_the_watch_lags(cluster):
    cluster.given(*(node(f"{zone}-{n}", zone=zone) for zone in "abc" for n in range(2)))
    cluster.proxy.faults.watch_delay, cluster.proxy.faults.write_delay = 2, 0.2

    release(cluster, deployment("web", 30, **spread(maxPerDomain=4)))

    assert per_domain(wait_settled(cluster, 12, "maxPerDomain of 4")) == dict.fromkeys("abc", 4)


def test_a_gpu_service_on_two_of_three_zones_starts_and_leaves_whole_nodes_free(cluster):
    api = cluster.api
    cluster.given(node("c-0", zone="c"), *(gpu_node(f"{z}-{n}", zone=z) for z in "ab" for n in range(3)))

    release(cluster, deployment("llm", 12, gpus=1, **spread(maxSkew=1, whenUnsatisfiable="DoNotSchedule")))

    placements = cluster.wait_all_bound(12)
    assert per_domain(placements) == {"a": 6, "b": 6}
    assert list(Counter(placements.values()).values()) == [6, 6]

    # The control: kube-scheduler's own constraint takes the third zone for an empty one.
    native = {"labels": {"app": "llm"}, "topologySpreadConstraints": [spread_constraint({"app": "llm"})]}
    api.create(pod("native", gpus=1, **native))
    api.wait_refused("native", "topology spread constraints")


def test_a_rolling_update_ends_with_zones_within_one_pod(cluster):
    api = cluster.api
    cluster.given(*(gpu_node(f"{zone}-0", zone=zone, gpus=32) for zone in "abc"))
    # The old revision is packed into one zone, which the new one would avoid if it counted those pods.
    release(cluster, deployment("llm", 10, gpus=1))
    assert len(per_domain(cluster.wait_all_bound(10))) == 1

    metadata = {"labels": {"revision": "2"}, **spread(ZONE, maxSkew=1)}
    api.patch("Deployment", "llm", {"spec": {"template": {"metadata": metadata}}})

    def rolled_out():
        pods = api.list("Pod")
        new = [each for each in pods if "revision" in each["metadata"]["labels"]]
        for each in new:
            if "nodeName" in each["spec"] and each["status"]["phase"] == "Pending":
                api.mark_ready(each["metadata"]["name"])
        return len(new) == len(pods) == 10

    wait_until(rolled_out, lambda: f"the rollout: {api.placements()}")
    assert sorted(per_domain(cluster.wait_all_bound(10)).values()) == [3, 3, 4]
