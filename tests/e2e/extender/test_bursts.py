"""Bursts, in which the next filter overtakes both the last bind and the watch."""

from collections import Counter

from tests.harness.builders import GPU, WEB, capped, gpu_node, node, pod, spread_constraint
from tests.harness.waiting import wait_until

# Uneven, so that merely balancing the nodes skews the zones.
NODES_IN_ZONE = {"a": 6, "b": 3, "c": 1}


def zoned_nodes():
    return [node(f"{zone}-{i}", zone=zone) for zone, count in NODES_IN_ZONE.items() for i in range(count)]


def spreading_pods(count):
    hard = [spread_constraint(WEB)]
    return [pod(f"web-{i}", labels=WEB, topologySpreadConstraints=hard) for i in range(count)]


def without_stock_spread(config):
    config["profiles"][0]["plugins"] = {"multiPoint": {"disabled": [{"name": "PodTopologySpread"}]}}
    return config


def skew(placements):
    in_zone = Counter(name.split("-")[0] for name in placements.values())
    counts = [in_zone[zone] for zone in NODES_IN_ZONE]
    return max(counts) - min(counts)


def lag(cluster):
    cluster.proxy.faults.watch_delay = 2
    cluster.proxy.faults.write_delay = 0.2


def bound_once_the_rest_is_refused(cluster):
    def settled():
        pods = cluster.api.list("Pod")
        waiting = [each for each in pods if "nodeName" not in each["spec"]]
        reasons = [each["status"].get("conditions", [{}])[0].get("reason") for each in waiting]
        in_flight = cluster.extender.metric("holds", state="binding")
        return not in_flight and len(waiting) < len(pods) and set(reasons) <= {"Unschedulable"}

    wait_until(settled, lambda: f"each pod to be bound or refused: {cluster.api.placements()}")
    return cluster.api.count("Pod", fieldSelector="spec.nodeName!=")


def test_a_burst_ends_skewed_with_neither_the_stock_plugin_nor_the_extender(cluster):
    cluster.given(*zoned_nodes(), *spreading_pods(300))
    cluster.start_scheduler(config=without_stock_spread(cluster.config()) | {"extenders": []})

    assert skew(cluster.wait_all_bound(300)) > 1


def test_a_burst_ends_within_max_skew_without_the_stock_plugin(rechecking, form):
    rechecking.given(*zoned_nodes(), *spreading_pods(300))
    rechecking.start_scheduler(config=without_stock_spread(rechecking.config(*form)))

    assert skew(rechecking.wait_all_bound(300)) <= 1


def test_spread_counts_placements_in_flight(rechecking):
    rechecking.given(*zoned_nodes(), *spreading_pods(12))
    lag(rechecking)
    rechecking.start_scheduler(config=without_stock_spread(rechecking.config()))

    assert skew(rechecking.wait_all_bound(12)) == 0


def test_a_cap_counts_placements_in_flight(cluster):
    cluster.given(node("only"), *(pod(f"web-{i}", **capped(WEB, 3)) for i in range(5)))
    lag(cluster)
    cluster.start_scheduler()

    assert bound_once_the_rest_is_refused(cluster) == 3


def test_free_gpus_count_placements_in_flight(rechecking):
    rechecking.given(gpu_node("only", gpus=3), *(pod(f"trainer-{i}", gpus=1) for i in range(5)))
    # Otherwise kube-scheduler's own count would hide a fault in ours.
    config = rechecking.config()
    blind = {"name": "NodeResourcesFit", "args": {"ignoredResources": [GPU]}}
    config["profiles"][0]["pluginConfig"].append(blind)
    lag(rechecking)
    rechecking.start_scheduler(config=config)

    assert bound_once_the_rest_is_refused(rechecking) == 3
