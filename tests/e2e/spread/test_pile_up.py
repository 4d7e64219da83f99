"""Pods that request nothing, whose images are all on one node."""

from collections import Counter

from tests.e2e.spread.support import in_either_mode
from tests.harness.builders import node, pod

IMAGES = [f"example.com/tool-{n}:1" for n in range(3)]


def pods_per_node(cluster, start_scheduler):
    nodes = [node(name) for name in ("cached", "b", "c", "d")]
    nodes[0]["status"]["images"] = [{"names": [image], "sizeBytes": 2 * 2**30} for image in IMAGES]
    bare = [pod(f"bare-{n}", containers=[{"name": "main", "image": IMAGES[n % 3]}]) for n in range(12)]
    cluster.given(*nodes, *bare)
    start_scheduler()
    return Counter(cluster.wait_all_bound(12).values())


def test_stock_kubernetes_puts_them_all_on_that_node(cluster):
    assert pods_per_node(cluster, cluster.start_stock_scheduler) == {"cached": 12}


@in_either_mode
def test_no_node_gets_more_than_four_of_twelve(cluster):
    assert max(pods_per_node(cluster, cluster.start_scheduler).values()) <= 4
