import math

from tests.e2e.scheduler.support import SCHEDULING, bound, condition, wait_event, wait_metric
from tests.harness.builders import built_in_pod, disruption_budget, node
from tests.harness.waiting import wait_until

# With no kubelet, such a pod stays terminating until the test removes it.
SLOW_TO_STOP = {"terminationGracePeriodSeconds": 3600}


def test_only_the_needed_victim_goes_gracefully_and_its_room_is_kept_across_a_restart(cluster):
    api = cluster.api
    tenants = {"p50": (50, 2, "a"), "p30": (30, 3, "a"), "p80": (80, 2, "a"), "p90": (90, 4, "b")}
    cluster.given(node("a", cpu=8), node("b", cpu=4))
    cluster.given(
        *(built_in_pod(n, p, cpu=cpu, node=on, **SLOW_TO_STOP) for n, (p, cpu, on) in tenants.items())
    )

    api.create(built_in_pod("urgent", 100, cpu=4))

    wait_event(api, "p30", "Preempted")
    assert api.get("Pod", "p30")["metadata"]["deletionGracePeriodSeconds"] == 3600
    assert condition(api, "p30", "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert api.get("Pod", "urgent")["status"]["nominatedNodeName"] == "a"
    assert cluster.extender.metric("preemption_victims_total") >= 1

    # One CPU is free on the node, and the nominee needs it.
    api.create(built_in_pod("small", cpu=1))
    api.wait_refused("small", "2 Insufficient cpu")
    cluster.extender.restart()
    api.create(built_in_pod("after-the-restart", cpu=1))
    api.wait_refused("after-the-restart", "2 Insufficient cpu")
    assert set(bound(api)) == set(tenants)

    api.delete("Pod", "p30")

    assert api.wait_bound("urgent") == "a"
    assert api.decision("urgent")["node"] == "a"
    assert set(bound(api)) == {"p50", "p80", "p90", "urgent"}
    assert not any("deletionTimestamp" in each["metadata"] for each in api.list("Pod"))


def test_the_room_kept_for_a_nominee_is_given_up_when_the_nominee_is_deleted(cluster):
    api = cluster.api
    cluster.given(node("a", cpu=4), built_in_pod("victim", cpu=3, node="a", **SLOW_TO_STOP))
    api.create(built_in_pod("urgent", 100, cpu=4))
    wait_event(api, "victim", "Preempted")
    api.create(built_in_pod("small", cpu=1))
    api.wait_refused("small", "Insufficient cpu")

    api.delete("Pod", "urgent")

    assert api.wait_bound("small") == "a"


def test_a_pod_whose_policy_is_never_waits(cluster):
    polite = {"kind": "PriorityClass", "metadata": {"name": "polite"}, "value": 100}
    cluster.given(
        node("a", cpu=4), built_in_pod("low", cpu=4, node="a"), polite | {"preemptionPolicy": "Never"}
    )

    cluster.api.create(built_in_pod("patient", cpu=4, priorityClassName="polite"))

    cluster.api.wait_refused("patient", "1 Insufficient cpu")
    assert bound(cluster.api) == {"low": "a"}


def test_a_victim_of_higher_priority_goes_before_a_budget_is_broken(cluster):
    guarded = built_in_pod("guarded", 30, cpu=4, node="a", labels={"app": "db"})
    budget = disruption_budget("db", {"app": "db"}, minAvailable=1)
    cluster.given(
        node("a", cpu=4), node("b", cpu=4), guarded, budget, built_in_pod("free", 80, cpu=4, node="b")
    )

    cluster.place(built_in_pod("urgent", 100, cpu=4))

    assert bound(cluster.api) == {"guarded": "a", "urgent": "b"}


def test_a_pod_that_lost_its_room_to_a_bind_under_way_preempts_once_that_has_landed(cluster):
    api, faults = cluster.api, cluster.proxy.faults
    cluster.given(node("a", cpu=4))
    faults.write_delay = math.inf
    api.create(built_in_pod("low", cpu=4))
    wait_metric(cluster.extender, "holds", 1, state="binding")
    api.create(built_in_pod("urgent", 100, cpu=4))
    wait_metric(cluster.extender, "pending_pods", 1, queue="unschedulable")

    faults.write_delay = 0

    wait_until(lambda: bound(api) == {"urgent": "a"}, lambda: f"the preemption: {api.placements()}")


def test_with_preemption_off_nobody_is_deleted(own_cluster):
    cluster = own_cluster(*SCHEDULING, "--no-preemption")
    cluster.given(node("a", cpu=4), built_in_pod("low", cpu=4, node="a"))

    cluster.api.create(built_in_pod("urgent", 100, cpu=4))

    cluster.api.wait_refused("urgent", "1 Insufficient cpu")
    assert bound(cluster.api) == {"low": "a"}
