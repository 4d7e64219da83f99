"""The rebalancer on GPUs that DRA hands out."""

from tests.harness.builders import pod, replica_of, with_uid
from tests.harness.dra_builders import allocated, claim, claiming
from tests.harness.dra_clusters import claimant, definitions, dra_nodes, holding
from tests.harness.in_process.planner import InProcessPlanner, destinations
from tests.unit.rebalance.defragment_support import defragment, seats


def serving(name, on, cards):
    running, made = holding(name, on, cards)
    return replica_of(running, "serve"), made


def test_claims_are_moved_together_to_make_room_for_a_large_one():
    running = *serving("x", "a", [3]), *serving("y", "b", [0, 1]), *serving("z", "b", [5])
    plan = InProcessPlanner(*definitions(), *dra_nodes("ab"), *running, claimant("big", 8)).plan(defragment())
    assert (destinations(plan), seats(plan)) == ({"x": "b"}, ["a"])


def test_no_claim_is_moved_to_a_node_without_the_cards():
    running = *serving("x", "a", [0, 1, 2]), *serving("y", "b", range(6))
    objects = *definitions(), *dra_nodes("ab"), *dra_nodes("cd", 2), *running, claimant("big", 8)
    assert destinations(InProcessPlanner(*objects).plan(defragment())) == {}


def test_a_pod_that_names_its_claim_stays_because_its_replacement_would_join_it():
    named = replica_of(claiming(with_uid(pod("x", node="a")), claim="mine"), "serve")
    running = named, allocated(claim("mine"), "a", "gpu-0", reserved_for=[named]), *serving("y", "b", [0, 1])
    plan = InProcessPlanner(*definitions(), *dra_nodes("ab"), *running, claimant("big", 8)).plan(defragment())
    assert destinations(plan) == {"y": "a"}
