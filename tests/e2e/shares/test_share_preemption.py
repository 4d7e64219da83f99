"""`--preempt-shares` behind the real kube-scheduler."""

import json
import math
from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.scheduler.support import condition, wait_event
from tests.harness.builders import disruption_budget
from tests.harness.share_builders import RESERVATIONS, share_pod, shared_node, tenant
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.usefixtures("priorities")


def rank(value):
    return {"priorityClassName": f"share-{value}"}


def reservations(api, node):
    return json.loads(api.get("Node", node)["metadata"]["annotations"].get(RESERVATIONS, "[]"))


def leaving(api):
    return {pod["metadata"]["name"] for pod in api.list("Pod") if "deletionTimestamp" in pod["metadata"]}


def test_an_urgent_pod_evicts_the_cheapest_victims_and_keeps_the_room(sharing, plugin, api):
    slow = {"terminationGracePeriodSeconds": 600}
    tenants = [
        *(tenant(f"small-{i}", "a-0", 4000, **rank(10), **slow) for i in range(4)),
        tenant("cheapest", "a-1", 8000, **rank(10), **slow),
        tenant("equal", "a-1", 6000, **rank(100), **slow),
        tenant("dearer", "b-0", 16000, **rank(50), **slow),
    ]
    sharing([shared_node("a", 2), shared_node("b"), *tenants], "--preempt-shares")

    urgent = api.create(share_pod("urgent", 10000, **rank(100)))

    assert urgent["metadata"]["uid"] in wait_event(api, "cheapest", "Preempted")["message"]
    assert "1 pod(s) from a" in wait_event(api, "urgent", "Preempting")["message"]
    assert leaving(api) == {"cheapest"}
    assert condition(api, "cheapest", "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"
    (reservation,) = reservations(api, "a")
    assert reservation["cards"] == [{"id": "a-1", "memory": 10000, "cores": 0, "containers": 1}]

    # Each would fit beside the victim, and leave too little once it has gone.
    for name, value in (("lower", 10), ("peer", "patient")):
        api.create(share_pod(name, 2000, **rank(value), nodeSelector={"kubernetes.io/hostname": "a"}))
        api.wait_refused(name, "reserved for another pod")
        api.delete("Pod", name)
    assert leaving(api) == {"cheapest"}
    api.delete("Pod", "cheapest")

    assert wait_until(lambda: plugin.started.get("urgent"), "the urgent pod") == [("a-1", 10000, 0)]
    wait_until(lambda: not reservations(api, "a"), "the reservation to be removed")


def test_nobody_is_evicted_against_a_policy_a_budget_or_an_equal_priority(sharing, plugin, api):
    web = {"app": "web"}
    tenants = [
        tenant("plain", "a-0", 16000, **rank(50)),
        tenant("guarded", "b-0", 16000, labels=web, **rank(10)),
    ]
    objects = [shared_node("a"), shared_node("b"), *tenants, disruption_budget("web", web, minAvailable=1)]
    cluster = sharing(objects, "--preempt-shares")

    for name, value in (("patient", "patient"), ("peer", 50)):
        api.create(share_pod(name, 8000, **rank(value)))
        api.wait_refused(name, "too few cards")
    assert cluster.proxy.seen["write", "pods/eviction"] == 0

    # The control: the same extender does evict for a pod that may, and still spares the guarded one.
    api.create(share_pod("urgent", 16000, **rank(100)))
    assert api.wait_bound("urgent") == "a"
    assert api.placements() == {"guarded": "b", "urgent": "a", "patient": None, "peer": None}
    assert cluster.proxy.seen["write", "pods/eviction"] == 2  # a dry run, then the eviction


def test_a_dry_run_only_names_its_victims_and_a_pod_that_opts_out_is_none(sharing, api):
    tenants = [
        tenant("opts-out", "a-0", 16000, annotations={"karpenter.sh/do-not-disrupt": "true"}, **rank(10)),
        tenant("plain", "a-1", 16000, **rank(50)),
    ]
    cluster = sharing(
        [shared_node("a", 2), *tenants], "--preempt-shares", policy={"eviction": {"dryRun": True}}
    )

    api.create(share_pod("urgent", 8000, **rank(100)))
    api.wait_refused("urgent", "too few cards")

    logged = map(
        json.loads, (x for x in cluster.extender.process.log.read_text().splitlines() if "would evict" in x)
    )
    assert next(logged)["victims"] == ["default/plain"]
    assert cluster.proxy.seen["write", "pods/eviction"] == 0


def test_without_the_flag_the_extender_evicts_nobody(sharing, api):
    cluster = sharing([shared_node("a"), tenant("low", "a-0", 12000, **rank(10))])

    api.create(share_pod("urgent", 8000, **rank(100)))
    api.wait_refused("urgent", "too few cards")

    assert cluster.place(share_pod("later", 4000)) == "a"
    assert cluster.proxy.seen["write", "pods/eviction"] == 0


def test_room_that_is_taken_before_the_reservation_lands_costs_no_victim(sharing, api):
    cluster = sharing([shared_node("a"), tenant("low", "a-0", 8000, **rank(10))], "--preempt-shares")
    cluster.proxy.faults.write_delay = math.inf

    api.create(share_pod("urgent", 12000, **rank(100)))
    wait_until(lambda: cluster.proxy.seen["write", "pods/eviction"], "the dry run")
    cluster.given(tenant("peer", "a-0", 8000, **rank(100)))
    cluster.proxy.faults.write_delay = 0

    wait_event(api, "urgent", "FailedPreemption")
    wait_until(lambda: not reservations(api, "a"), "the reservation to be removed")
    assert "low" in api.placements()


def test_a_victim_under_two_budgets_is_never_tried(sharing, plugin, api):
    web = {"app": "web"}
    budgets = [disruption_budget(name, web, minAvailable=0) for name in ("one", "other")]
    tenants = [
        tenant("twice", "a-0", 16000, labels=web, **rank(10)),
        tenant("plain", "b-0", 16000, **rank(50)),
    ]
    api.create_all(budgets)
    for name in ("one", "other"):
        api.patch("PodDisruptionBudget", name, {"status": {"disruptionsAllowed": 1}}, subresource="status")
    cluster = sharing([shared_node("a"), shared_node("b"), *tenants], "--preempt-shares")

    assert cluster.place(share_pod("urgent", 16000, **rank(100))) == "b"
    assert cluster.proxy.seen["write", "pods/eviction"] == 2  # a dry run, then the eviction


def test_another_node_is_tried_when_the_api_server_will_not_evict_a_victim(sharing, plugin, api):
    """The budget seems to allow it, but the API server refuses a status that no controller has observed."""
    web = {"app": "web"}
    tenants = [
        tenant("guarded", "a-0", 16000, labels=web, **rank(10)),
        tenant("plain", "b-0", 16000, **rank(50)),
    ]
    api.create(disruption_budget("web", web, minAvailable=0))
    api.patch("PodDisruptionBudget", "web", {"status": {"disruptionsAllowed": 1}}, subresource="status")
    cluster = sharing([shared_node("a"), shared_node("b"), *tenants], "--preempt-shares")
    api.mark_ready("guarded")

    assert cluster.place(share_pod("urgent", 16000, **rank(100))) == "b"
    assert "on a" in wait_event(api, "urgent", "FailedPreemption")["message"]
    assert "guarded" in api.placements()


@pytest.mark.parametrize("grace", [999_999_999_999, 2**63 - 1])
def test_a_victim_with_an_endless_grace_period_is_reserved_for_a_day(sharing, api, grace):
    endless = tenant("endless", "a-0", 16000, terminationGracePeriodSeconds=grace, **rank(10))
    sharing([shared_node("a"), endless], "--preempt-shares")

    api.create(share_pod("urgent", 16000, **rank(100)))

    wait_event(api, "urgent", "Preempting")
    (reservation,) = reservations(api, "a")
    assert datetime.fromisoformat(reservation["expires"]) < datetime.now(UTC) + timedelta(hours=25)
