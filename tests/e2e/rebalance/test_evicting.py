"""Who may be evicted, and what stops the evictions."""

import math
import signal
import threading

from extender.actions.leadership import Alone
from tests.e2e.rebalance.cluster import STOCK, UNHELPFUL, app, small_nodes
from tests.e2e.rebalance.rebalancer import evict_all, name_of, results
from tests.harness.builders import deployment, disruption_budget, mounting, pod
from tests.harness.waiting import wait_until

NODES = small_nodes("a", "b")


def orphan(name):
    """Its controller will make no other."""
    made = pod(name, node="a")
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "stuck",
        "uid": "stuck",
        "controller": True,
    }
    made["metadata"]["ownerReferences"] = [owner]
    return made


def start(cluster, *pods):
    for each in pods:
        cluster.api.create(each)
        wait_until(lambda e=each: ("ready", e["metadata"]["name"]) in cluster.kubelet.history, "a pod to run")


def start_daemons(cluster):
    spec = deployment("daemon", 0)["spec"]
    del spec["replicas"]
    body = {"metadata": {"name": "daemon"}, "spec": spec}
    cluster.api.request("POST", "/apis/apps/v1/namespaces/default/daemonsets", json=body)
    wait_until(
        lambda: [each["status"]["phase"] for each in cluster.pods("daemon")] == ["Running"] * 2, "daemons"
    )


def bind_a_claim(api):
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
    volume = {"capacity": size, "hostPath": {"path": "/data"}, **modes}
    api.create({"kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": volume})
    metadata = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claim = {"resources": {"requests": size}, "volumeName": "data", **modes}
    api.create({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim})
    api.patch("PersistentVolumeClaim", "data", {"status": {"phase": "Bound"}}, subresource="status")


def test_by_default_only_the_pod_with_a_claim_goes(cluster, rebalancer):
    bind_a_claim(cluster.api)
    cluster.given(
        NODES,
        app("budgeted", {"a": 1}),
        app("scratch", {"a": 1}, volumes=[{"name": "tmp", "emptyDir": {}}]),
        app("critical", {"a": 1}, priorityClassName="system-cluster-critical"),
        app("claimant", {"a": 1}, volumes=mounting("data")),
    )
    cluster.protect(disruption_budget("budgeted", {"app": "budgeted"}, maxUnavailable=0), allowed=0)
    start(cluster, pod("bare", node="a"))
    start_daemons(cluster)
    claimant = cluster.pods("claimant")[0]["metadata"]["name"]

    assert list(map(name_of, rebalancer.plan(evict_all())["moves"])) == [claimant]
    assert results(rebalancer.apply(evict_all())) == ["moved"]
    assert cluster.evicted() == [claimant]
    assert cluster.events("Rebalanced").keys() == {claimant}


def test_daemons_that_may_be_evicted_go_one_at_a_time(cluster, rebalancer):
    cluster.given(NODES)
    start_daemons(cluster)
    cluster.kubelet.start_seconds = 0.3

    assert results(rebalancer.apply(evict_all(evictor={"evictDaemonSetPods": True}))) == ["moved", "moved"]
    assert len(cluster.evicted()) == 2
    steps = [state for state, name in cluster.kubelet.history if name.startswith("daemon")]
    assert [state for state in steps if state in ("stopping", "ready")][2:] == ["stopping", "ready"] * 2


def test_a_replacement_that_never_gets_ready_stops_its_controller(cluster, rebalancer):
    cluster.given(NODES, app("web", {"a": 3}))
    cluster.kubelet.start_seconds = None

    moves = rebalancer.apply(evict_all(), "--ready-timeout=2s", exit_code=1)
    assert results(moves) == ["unready", "skipped", "skipped"]
    rebalancer.repeat(evict_all())
    assert cluster.evicted() == [name_of(moves[0])]


def test_a_controller_that_makes_no_replacement_loses_no_more_pods(cluster, rebalancer):
    cluster.given(NODES)
    start(cluster, *map(orphan, ("one", "two", "three")))

    moves = rebalancer.apply(evict_all(), "--ready-timeout=200ms", exit_code=1)
    assert results(moves) == ["unhelpful", "skipped", "skipped"]
    assert cluster.node_records().keys() == {("a", UNHELPFUL)}
    rebalancer.apply(evict_all(), "--ready-timeout=200ms")
    assert cluster.evicted() == [name_of(moves[0])]


def test_a_stale_cache_stops_evictions_and_blames_no_controller(cluster, rebalancer, proxy):
    def silence_the_watches(_):
        proxy.faults.silent = True

    cluster.given(NODES, app("first", {"a": 1}), app("second", {"a": 1}))
    moves = rebalancer.apply_with(
        evict_all(), silence_the_watches, watch_seconds=1, parallel_moves=1, ready_seconds=3.5
    )

    assert results(moves) == ["unready", "failed"]
    assert all("stale" in move["detail"] for move in moves)
    assert (cluster.evicted(), cluster.node_records()) == ([name_of(moves[0])], {})


def test_a_new_pod_under_the_same_name_is_not_evicted(cluster, rebalancer, proxy):
    def recreate_unseen(_):
        proxy.faults.watch_delay = math.inf
        cluster.api.delete("Pod", "web-0")
        recreated.append(cluster.api.create(orphan("web-0")))

    recreated = []
    cluster.given(NODES)
    start(cluster, orphan("web-0"))

    (move,) = rebalancer.apply_with(evict_all(evictionFailureEventNotification=True), recreate_unseen)
    assert move["result"] == "skipped"
    assert "UID" in move["detail"]
    assert cluster.api.get("Pod", "web-0")["metadata"]["uid"] == recreated[0]["metadata"]["uid"]
    assert (cluster.events("EvictionFailed"), cluster.events("Rebalanced")) == ({"web-0": move["detail"]}, {})


def test_an_eviction_whose_reply_is_lost_is_followed_like_any_other(cluster, rebalancer, proxy):
    def lose_the_reply(_):
        proxy.faults.drop_replies = 1

    cluster.given(NODES, app("web", {"a": 2}, STOCK))

    assert results(rebalancer.apply_with(evict_all(), lose_the_reply)) == ["moved", "moved"]
    assert (proxy.faults.drop_replies, proxy.seen["write", "pods/eviction"]) == (0, 2)


def test_a_pod_is_looked_at_again_while_a_budget_refuses(cluster, rebalancer, proxy):
    def throttle_and_start(plan):
        proxy.faults.watch_delay, proxy.faults.throttle = 0.2, 10
        cluster.api.mark_ready(plan.moves[0].pod.name)

    cluster.given(NODES)
    cluster.kubelet.start_seconds = None
    cluster.api.create(orphan("slow"))

    (move,) = rebalancer.apply_with(evict_all(states=["Pending"]), throttle_and_start)
    assert (move["result"], move["detail"]) == ("skipped", "the pod has become Ready")
    assert cluster.evicted() == []


def test_a_plan_from_an_earlier_term_is_void(cluster, rebalancer, monkeypatch):
    cluster.given(NODES, app("web", {"a": 1}))

    (move,) = rebalancer.apply_with(evict_all(), lambda _: monkeypatch.setattr(Alone, "term", 1))
    assert (move["result"], move["detail"]) == ("failed", "called off: not the leader")
    assert cluster.evicted() == []


def test_a_run_ends_without_waiting_for_a_frozen_api_server(rebalancer, control_plane):
    def freeze(_):
        control_plane.apiserver.signal(signal.SIGSTOP)
        watchdog.start()

    # pytest's own timeout cannot interrupt an event loop that hangs as it closes.
    watchdog = threading.Timer(20, control_plane.apiserver.signal, [signal.SIGCONT])
    try:
        assert rebalancer.apply_with(evict_all(), freeze) == []
        assert watchdog.is_alive()
    finally:
        watchdog.cancel()
        control_plane.apiserver.signal(signal.SIGCONT)
