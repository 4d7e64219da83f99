"""Clearing a node for a Pending GPU pod."""

import asyncio
import signal

import pytest
import typer

from tests.e2e.rebalance.cluster import ARRIVALS, DEPARTURES, RESERVATIONS, STEERED, paused
from tests.e2e.rebalance.rebalancer import DEFRAGMENT, assert_as_planned, logged_moves, name_of, results
from tests.harness.builders import HOSTNAME, disruption_budget, pod, preferred_nodes
from tests.harness.waiting import wait_until

NODES = ["gpu-1", "gpu-2", "gpu-3", "gpu-4"]


def test_two_evictions_get_an_8_gpu_pod_bound_past_rivals_and_a_restart(
    cluster, rebalancer, extender, controllers
):
    api = cluster.api
    cluster.given_fragmented_gpus(terminationGracePeriodSeconds=30)
    planned = rebalancer.plan(DEFRAGMENT)["moves"]
    (cleared,) = {move["from"] for move in planned}
    assert (len(planned), cluster.evicted(), cluster.node_records()) == (2, [], {})
    replica = pod("replica", gpus=1)
    replica["metadata"] |= {
        "uid": "new",
        "ownerReferences": cluster.pods("serve")[0]["metadata"]["ownerReferences"],
    }

    with paused(
        controllers
    ):  # so that the first replacement is placed by an extender that never saw the eviction
        process, meters = rebalancer.start(DEFRAGMENT)
        wait_until(cluster.evicted, "the first eviction")
        extender.restart()
        assert cluster.node_records().keys() == {
            (cleared, DEPARTURES),
            (cleared, RESERVATIONS),
            (planned[0]["to"], ARRIVALS),
        }
        # Packing alone would rate the other three alike.
        scores = extender.prioritize(replica, [name for name in NODES if name != cleared])
        assert [name for name, score in scores.items() if score == max(scores.values())] == [planned[0]["to"]]
    api.create(pod("rival", gpus=1, schedulerName=STEERED, affinity=preferred_nodes(HOSTNAME, cleared)))
    api.create(pod("pinned", gpus=1, schedulerName=STEERED, nodeSelector={HOSTNAME: cleared}))
    assert api.wait_bound("rival") != cleared
    api.wait_refused("pinned", "reserved for another pod")

    assert api.wait_bound("train", timeout=90) == cleared
    meters.wait_for_rounds(1 + 20)
    assert cluster.evicted() == list(map(name_of, planned))
    assert_as_planned(logged_moves(process), planned)
    cluster.wait_all_ready()
    assert sum(cluster.spread("serve").values()) == 8
    assert api.placements(fieldSelector=f"spec.nodeName={cleared}") == {"train": cleared}
    assert cluster.node_records() == {}
    assert cluster.events("Rebalanced") == {
        name_of(move): "Evicted by DefragmentGPUs: makes room for default/train" for move in planned
    }
    assert cluster.events("Defragmented") == {"train": f"Moved 2 pod(s) off {cleared} to make room"}
    assert meters.read("rebalance_moves_total", plugin="DefragmentGPUs", outcome="moved") == 2
    assert meters.read("rebalance_moves_total") == 2
    assert meters.read("rebalance_rounds_total", outcome="failed") == 0
    assert process.stop() == 0


def test_a_clearing_takes_turns_under_a_budget_of_one(cluster, rebalancer):
    cluster.given_fragmented_gpus()
    cluster.protect(disruption_budget("serve", {"app": "serve"}, maxUnavailable=1), allowed=1)
    planned = rebalancer.plan(DEFRAGMENT)["moves"]

    assert_as_planned(rebalancer.apply(DEFRAGMENT), planned)
    assert cluster.api.placements()["train"] == planned[0]["from"]
    assert cluster.node_records() == {}


def test_nothing_is_evicted_or_left_behind_without_an_acknowledgement(cluster, rebalancer, extender):
    def apply_in_vain():
        moves = rebalancer.apply(DEFRAGMENT, "--acknowledge-timeout=700ms", exit_code=1)
        assert results(moves) == ["failed", "skipped"]
        assert "no kube-extender acknowledged" in moves[0]["detail"]
        assert (cluster.evicted(), cluster.node_records()) == ([], {})

    def enforce(mode):
        reloads = extender.process.log.read_text().count('"reloaded"')
        extender.write_policy({"enforcement": mode})
        wait_until(lambda: extender.process.log.read_text().count('"reloaded"') > reloads, f"{mode} mode")

    cluster.given_fragmented_gpus()
    with paused(extender.process):
        apply_in_vain()
    enforce("shadow")
    try:
        apply_in_vain()
    finally:
        enforce("active")


def test_sigterm_before_the_eviction_removes_its_node_annotations(cluster, rebalancer, extender):
    tasks = []

    async def signal_once_announced():
        await asyncio.to_thread(
            wait_until, lambda: len(cluster.node_records()) == 3, "an arrival, a reservation and a departure"
        )
        signal.raise_signal(signal.SIGTERM)

    cluster.given_fragmented_gpus()
    with paused(extender.process):
        with pytest.raises(typer.Abort):
            rebalancer.apply_with(
                DEFRAGMENT, lambda _: tasks.append(asyncio.create_task(signal_once_announced()))
            )
        assert (cluster.evicted(), cluster.node_records()) == ([], {})


def test_a_clearing_is_not_begun_if_one_of_its_pods_cannot_go(cluster, rebalancer, proxy):
    def forbid_the_second(plan):
        path = f"/api/v1/namespaces/default/pods/{plan.moves[1].pod.name}/eviction"
        proxy.replies["POST", path] = 403, {"message": "denied by a webhook"}

    def add_a_zero_budget(_):
        cluster.protect(disruption_budget("serve", {"app": "serve"}, maxUnavailable=0), allowed=0)

    cluster.given_fragmented_gpus()
    assert results(rebalancer.apply_with(DEFRAGMENT, forbid_the_second)) == ["failed", "failed"]
    proxy.replies.clear()
    moves = rebalancer.apply_with(DEFRAGMENT, add_a_zero_budget)
    assert results(moves) == ["skipped", "skipped"]
    assert "disruption budget" in moves[0]["detail"]
    assert (cluster.evicted(), cluster.node_records()) == ([], {})


def test_a_plan_that_has_aged_evicts_nothing(cluster, rebalancer):
    def skipped_after(change):
        moves = rebalancer.apply_with(DEFRAGMENT, lambda plan: change(plan.moves[0]))
        assert (results(moves), cluster.node_records()) == (["skipped", "skipped"], {})
        return moves[0]["detail"]

    api = cluster.api
    cluster.given_fragmented_gpus()
    assert "would no longer fit" in skipped_after(
        lambda move: api.create(pod("a", gpus=1, node=move.pod.node))
    )
    assert "lost its place" in skipped_after(lambda move: api.create(pod("b", gpus=6, node=move.to)))
    assert "lost its place" in skipped_after(lambda move: api.delete("Node", move.to))
    assert "no longer waits" in skipped_after(lambda _: api.delete("Pod", "train"))
    assert cluster.evicted() == []


def test_a_node_that_was_cleared_in_vain_is_released_and_no_other_is_cleared(cluster, rebalancer):
    cluster.given_fragmented_gpus()
    cluster.api.delete("Pod", "train")
    cluster.api.create(pod("train", gpus=8, schedulerName="stopped"))
    flags = (f"--steered-scheduler={STEERED}", "--steered-scheduler=stopped", "--ready-timeout=3s")

    moves = rebalancer.apply(DEFRAGMENT, *flags, exit_code=1)
    assert {(move["result"], move["detail"]) for move in moves} == {
        ("unhelpful", "default/train is still Pending")
    }
    assert [key for _, key in cluster.node_records()] == ["kube-extender.io/unhelpful-moves"]
    assert cluster.events("Defragmented") == {}

    cluster.api.create(pod("squatter", gpus=1, node=moves[0]["from"]))
    assert rebalancer.apply(DEFRAGMENT, *flags) == []
