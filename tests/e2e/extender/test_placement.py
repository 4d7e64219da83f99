"""Where pods land, with the stock scheduler as the control."""

from collections import Counter

from tests.harness.builders import (
    WEB,
    ZONE,
    annotations,
    deployment,
    gpu_node,
    node,
    pod,
    preferred_nodes,
    spread_constraint,
)
from tests.harness.cluster import FULL_NODES
from tests.harness.waiting import wait_until


def run_eight_small_pods(cluster):
    cluster.api.create(deployment("small", 8, gpus=1, cpu="3200m"))
    return Counter(cluster.wait_all_bound(8).values())


def test_the_stock_scheduler_scatters_small_pods_and_strands_a_large_one(cluster, controller_manager):
    cluster.given(*(gpu_node(f"gpu-{i}") for i in range(4)))
    cluster.start_stock_scheduler()

    assert len(run_eight_small_pods(cluster)) == 4
    cluster.api.create(pod("large", gpus=8))
    cluster.api.wait_refused("large", "4 Insufficient nvidia.com/gpu")


def test_small_pods_share_a_node_so_that_three_large_ones_bind(cluster, controller_manager, form):
    cluster.given(*(gpu_node(f"gpu-{i}") for i in range(4)))
    cluster.start_scheduler(*form)

    assert list(run_eight_small_pods(cluster).values()) == [8]
    cluster.api.create_all(pod(f"large-{i}", gpus=8) for i in range(3))
    assert sorted(Counter(cluster.wait_all_bound(11).values()).values()) == [1, 1, 1, 8]


def test_the_smallest_card_that_serves_is_taken(cluster, form):
    cluster.given(
        gpu_node("15-gib", card="T4"),
        gpu_node("24-gib", card="A10"),
        gpu_node("80-gib", card="A100", cpu=128, memory="512Gi"),
    )
    trainer = pod("trainer", gpus=1, cpu=16, memory="64Gi", **annotations(min_gpu_memory="16Gi"))
    assert cluster.stock_choice(trainer) == "80-gib"

    cluster.start_scheduler(*form)
    assert cluster.place(trainer) == "24-gib"


def test_a_cpu_pod_avoids_gpu_nodes(cluster, form):
    cluster.given(gpu_node("gpu"), node("cpu"), pod("tenant", node="cpu", cpu=16, memory="64Gi"))
    web = pod("web", cpu=4, memory="16Gi")
    assert cluster.stock_choice(web) == "gpu"

    cluster.start_scheduler(*form)
    assert cluster.place(web) == "cpu"


def given_a_busy_and_an_idle_node(cluster):
    tenants = (pod(f"tenant-{i}", gpus=1, node="busy", labels=WEB) for i in range(3))
    cluster.given(gpu_node("busy", zone="a"), gpu_node("idle", zone="b"), *tenants)


def test_a_preferred_node_affinity_outweighs_packing(cluster, form):
    given_a_busy_and_an_idle_node(cluster)
    tap = cluster.start_tapped_scheduler(*form)

    assert cluster.place(pod("indifferent", gpus=1)) == "busy"
    assert cluster.place(pod("choosy", gpus=1, affinity=preferred_nodes(ZONE, "b"))) == "idle"
    # A filter that returned only its favourite would cancel every preference that it does not know.
    for call in tap.calls("filter"):
        assert len(call.reply["NodeNames"] or call.reply["Nodes"]["items"]) == 2


def test_a_soft_spread_constraint_outweighs_packing(cluster, form):
    given_a_busy_and_an_idle_node(cluster)
    cluster.start_scheduler(*form)

    assert cluster.place(pod("indifferent", gpus=1, labels=WEB)) == "busy"
    soft = [spread_constraint(WEB, hard=False)]
    assert cluster.place(pod("spreading", gpus=1, labels=WEB, topologySpreadConstraints=soft)) == "idle"


def test_the_idle_node_wins_although_full_nodes_blind_the_stock_scores(cluster):
    cluster.given(node("loaded"), node("idle"), pod("tenant", node="loaded", cpu="28800m", memory="115Gi"))
    cluster.start_scheduler(*FULL_NODES)

    cluster.api.create_all(pod(f"web-{i}") for i in range(20))

    assert Counter(cluster.wait_all_bound(21).values()) == {"idle": 20, "loaded": 1}
    assert cluster.config()["extenders"][0]["nodeCacheCapable"] is True


def test_a_bad_annotation_is_named_in_the_pods_event_and_harms_no_other_pod(cluster, form):
    cluster.given(
        gpu_node("gpu"),
        pod("mistyped", gpus=1, **annotations(gpu_model="A100")),
        pod("garbage", gpus=1, **annotations(min_gpu_memory="plenty")),
    )
    cluster.start_scheduler(*form)

    def wait_for_event(name):
        selector = f"involvedObject.name={name},reason=FailedScheduling"
        return wait_until(lambda: cluster.api.list("Event", fieldSelector=selector), "an event")[0]["message"]

    assert cluster.place(pod("plain", gpus=1)) == "gpu"
    assert "kube-extender.io/gpu-model'" in wait_for_event("mistyped")
    assert "kube-extender.io/min-gpu-memory: expected a size such as 40Gi" in wait_for_event("garbage")
    assert cluster.api.placements() == {"plain": "gpu", "mistyped": None, "garbage": None}
