"""Who has to go for a share, and who may not take the room afterwards."""

import pytest

from extender.model.node_annotations.reservations import RESERVATIONS, reserve
from extender.placement import rules
from extender.placement.preemption.eviction_search import cheapest_eviction
from extender.placement.preemption.victim_policy import VictimPolicy
from extender.placement.steps import complete
from tests.harness.builders import WEB, app_budget, pod, terminating
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.share_builders import share_pod, shared_node, tenant

SPENT = app_budget("web", 0)


def victims(placer, urgent):
    pod_info = placer.read(urgent)

    def fits_on(node):
        return placer.engine.refusal_on(pod_info, node, rules.WITHOUT_VOLUMES) is None

    policy = VictimPolicy(placer.cluster, pod_info.pod.priority)
    found = complete(cheapest_eviction(policy, pod_info.pod, placer.cluster.nodes.all_slots(), fits_on))
    return found and {victim.name for victim in found.victims}


def on(index, **sizes):
    """Tenants of one card, by name: (MiB, priority)."""
    return [tenant(name, f"a-{index}", mib, priority=priority) for name, (mib, priority) in sizes.items()]


@pytest.mark.parametrize(
    ("tenants", "expected"),
    [
        pytest.param([*on(0, w=(8000, 1), x=(8000, 5)), *on(1, y=(8000, 2), z=(8000, 3))], "yz", id="lowest"),
        pytest.param([*on(0, x=(8000, 1), y=(8000, 1)), *on(1, z=(16000, 1))], "z", id="fewest"),
        pytest.param([*on(0, w=(4000, 1), x=(12000, 1)), *on(1, z=(16000, 9))], "x", id="none in vain"),
        pytest.param([*on(0, w=(8000, 1), x=(8000, 100)), *on(1, z=(16000, 9))], "z", id="a blocked card"),
        pytest.param([*on(0, w=(8000, 1), x=(8000, 100)), *on(1, z=(16000, 100))], "", id="no card at all"),
        pytest.param([tenant("w", "a-0", 16000, labels=WEB), SPENT, *on(1, z=(16000, 9))], "z", id="budgets"),
        pytest.param([*on(0, w=(16000, 1)), terminating(*on(1, z=(16000, 9)))], "z", id="already leaving"),
    ],
)
def test_victims_are_chosen_card_by_card(tenants, expected):
    placer = InProcessEngine(shared_node("a", 2), *tenants)
    assert victims(placer, share_pod("urgent", 12000, priority=100)) == (set(expected) or None)


def test_a_pod_with_no_card_goes_too_if_it_holds_the_cpu():
    placer = InProcessEngine(shared_node("a"), tenant("share", "a-0", 16000), pod("cpu", cpu=30, node="a"))
    assert victims(placer, share_pod("urgent", 12000, cpu=8, priority=100)) == {"share", "cpu"}


@pytest.fixture
def reserved():
    urgent = share_pod("urgent", 12000, cpu=20, priority=50)
    placer = InProcessEngine(shared_node("a", 2), tenant("old", "a-1", 10000), urgent)
    placer.cluster.wall_clock = lambda: 1000
    reservation = reserve(placer.engine.placed_on(placer.read(urgent), "a"), until=1100)
    placer.add(shared_node("a", 2, annotations=RESERVATIONS.as_annotation((reservation,))))
    return placer


@pytest.mark.parametrize(("priority", "outcome"), [(49, "full"), (50, "full"), (51, "fits")])
def test_a_reservation_holds_cards_and_cpu_against_equal_and_lower_priority(reserved, priority, outcome):
    assert reserved.outcome(share_pod("p", 8000, priority=priority)) == outcome
    assert reserved.outcome(pod("p", cpu=20, priority=priority)) == outcome


def test_the_beneficiary_gets_the_room_and_others_get_what_is_left(reserved):
    assert reserved.cards(share_pod("urgent", 12000, priority=50)) == ["a-0"]
    spreading = {"kube-extender.io/gpu-policy": "spread"}
    assert reserved.cards(share_pod("p", 6000, annotations=spreading)) == ["a-1"]


@pytest.mark.parametrize("end", ["expired", "deleted", "bound elsewhere"])
def test_a_reservation_ends_with_its_time_or_its_pods_wait(reserved, end):
    if end == "expired":
        reserved.cluster.wall_clock = lambda: 1100
    elif end == "deleted":
        reserved.cluster.remove_pod("urgent")
    else:
        reserved.add(share_pod("urgent", 12000, node="b"))
    assert reserved.outcome(share_pod("p", 8000)) == "fits"
