"""The cache when watches break, expire or fall silent."""

import math

import pytest

from tests.harness.builders import WEB, capped, gpu_node, pod
from tests.harness.cluster import refusals
from tests.harness.waiting import wait_until


def given_a_pod_waiting_for_the_hog(cluster):
    hog = pod("hog", gpus=8, node="gpu", labels=WEB)
    waiting, *_ = cluster.given(pod("waiting", gpus=8, **capped(WEB, 1)), gpu_node("gpu"), hog)
    assert list(refusals(cluster.extender.filter(waiting, ["gpu"]))) == ["gpu"]
    return waiting


def test_a_cut_watch_resumes_where_it_was_without_a_list(cluster):
    waiting = given_a_pod_waiting_for_the_hog(cluster)
    lists = cluster.proxy.seen["list", "pods"]
    cluster.proxy.faults.watch_delay = math.inf
    cluster.api.delete("Pod", "hog")

    cluster.proxy.cut_watches()
    cluster.proxy.heal()

    cluster.wait_passes(waiting, "gpu")
    assert cluster.proxy.seen["list", "pods"] == lists


@pytest.mark.parametrize("how", ["status", "event"])
def test_an_expired_watch_relists_and_finds_what_was_deleted_in_the_gap(rechecking, how):
    extender, proxy = rechecking.extender, rechecking.proxy
    waiting = given_a_pod_waiting_for_the_hog(rechecking)
    before = {
        name: extender.metric(name, kind="pods") for name in ("cache_relists_total", "cache_drift_total")
    }
    lists = proxy.seen["list", "pods"]
    proxy.faults.watch_delay = proxy.faults.list_delay = math.inf
    rechecking.api.delete("Pod", "hog")

    proxy.expire_watches(how)
    wait_until(lambda: proxy.seen["list", "pods"] > lists, "a new list")

    # The old view serves, whole, for as long as the list takes.
    assert extender.probe("/readyz") == 200
    assert list(extender.filter(waiting, ["gpu"])["FailedNodes"]) == ["gpu"]

    proxy.faults.list_delay = 0
    rechecking.wait_passes(waiting, "gpu")
    wait_until(
        lambda: all(extender.metric(name, kind="pods") == was + 1 for name, was in before.items()),
        "one relist and one drifted pod to be counted",
    )


def test_a_silent_watch_is_reported_and_replaced_but_a_quiet_one_is_healthy(new_cluster):
    cluster = new_cluster("--watch-timeout=1").prepare()
    extender, proxy = cluster.extender, cluster.proxy
    waiting = given_a_pod_waiting_for_the_hog(cluster)

    # Four timeouts with no event are more than the three after which a cache is stale.
    watches = proxy.seen["watch", "pods"]

    def outlasted_the_stale_limit():
        assert extender.probe("/healthz") == 200
        return proxy.seen["watch", "pods"] > watches + 4

    wait_until(outlasted_the_stale_limit, "the quiet watch to be renewed")

    proxy.faults.silent = True
    cluster.api.delete("Pod", "hog")
    wait_until(lambda: extender.metric("cache_stale") == 1, "the cache to be reported stale")
    assert [extender.probe(path) for path in ("/healthz", "/readyz", "/livez")] == [503, 200, 200]

    # Connections that were silenced stay open and dead: the extender has to give up on them.
    proxy.faults.silent = False
    cluster.wait_passes(waiting, "gpu")
    wait_until(lambda: extender.probe("/healthz") == 200, "the cache to be reported fresh")


def test_a_throttled_first_sync_is_alive_but_not_ready(new_cluster):
    cluster = new_cluster()
    cluster.proxy.faults.throttle_reads = math.inf

    cluster.extender.start(until="/livez")
    wait_until(lambda: cluster.proxy.seen["list", "nodes"] > 1, "the list to be retried")

    assert [cluster.extender.probe(path) for path in ("/livez", "/readyz")] == [200, 503]
    cluster.proxy.heal()
    wait_until(lambda: cluster.extender.probe("/readyz") == 200, "the first sync")
