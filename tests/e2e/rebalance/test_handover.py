"""Two rebalancers under one Lease."""

from tests.e2e.rebalance.cluster import ARRIVALS, DEPARTURES, app, paused, small_nodes
from tests.e2e.rebalance.rebalancer import logged_moves
from tests.harness.rebalance_policies import policy_document
from tests.harness.waiting import wait_until


def test_sigterm_in_the_middle_of_a_move_hands_the_rest_to_the_standby(cluster, rebalancer, controllers):
    emptying = policy_document({"HighNodeUtilization": {"thresholds": {"cpu": 25}}})
    cluster.given(small_nodes("busy"), app("web", {"busy": 4, "thin": 2}, cpu=1))
    both = [rebalancer.start(emptying) for _ in range(2)]
    wait_until(lambda: all(meters.read("cache_synced") for _, meters in both), "both to start")
    wait_until(lambda: any(meters.read("leader") for _, meters in both), "a leader")
    (standby, standby_meters), (leader, meters) = sorted(both, key=lambda each: each[1].read("leader"))
    meters.wait_for_rounds(5)
    assert standby_meters.read("leader") == standby_meters.read("rebalance_rounds_total") == 0

    with paused(controllers):
        cluster.api.create(*small_nodes("thin"))
        (first,) = wait_until(cluster.evicted, "the first eviction")
        assert leader.stop() == 0
        assert cluster.events("Rebalanced").keys() == {first}
        standby_meters.wait_for_rounds(3)
        assert (cluster.evicted(), cluster.node_records().keys()) == (
            [first],
            {("thin", DEPARTURES), ("busy", ARRIVALS)},
        )
    cluster.wait_all_ready()
    assert cluster.spread("web") == {"busy": 5, "thin": 1}  # steered, though its rebalancer is gone

    cluster.expire_records()
    (second,) = wait_until(lambda: logged_moves(standby), "the standby to go on")
    assert second["result"] == "moved"
    assert (len(cluster.evicted()), cluster.spread("web"), cluster.node_records()) == (2, {"busy": 6}, {})
