"""Who dies for an urgent pod, and who must not."""

import math

import pytest

from tests.harness.builders import WEB, annotations, capped, disruption_budget, gpu_node, pod
from tests.harness.cluster import FULL_NODES, URGENT
from tests.harness.waiting import wait_until

LOW, MEDIUM = {"priorityClassName": "low"}, {"priorityClassName": "medium"}


def full_node(name, card="A100", **hog_options):
    """A node, and the pod `<name>-hog` that holds all of its GPUs."""
    return gpu_node(name, card=card), pod(f"{name}-hog", gpus=8, node=name, **hog_options)


def evicted(cluster, objects):
    return {o["metadata"]["name"] for o in objects if o["kind"] == "Pod"} - cluster.api.placements().keys()


def uid(obj):
    return obj["metadata"]["uid"]


def preempt(cluster, form, new, victims_by_node):
    """Call the verb as a scheduler would, and return each kept node's (victim UIDs, budget violations)."""
    full = form == FULL_NODES
    candidates = {
        name: {"Pods": [v if full else {"UID": uid(v)} for v in victims] or None, "NumPDBViolations": 0}
        for name, victims in victims_by_node.items()
    }
    key = "NodeNameToVictims" if full else "NodeNameToMetaVictims"
    kept = cluster.extender.call("preempt", {"Pod": new, key: candidates})["NodeNameToMetaVictims"]
    return {name: ([p["UID"] for p in v["Pods"]], v["NumPDBViolations"]) for name, v in kept.items()}


def test_preempt_adds_the_one_cheapest_victim_that_a_cap_needs(cluster, form):
    created = cluster.given(
        *full_node("gpu", **LOW),
        pod("cheap-sibling", node="gpu", labels=WEB, **LOW),
        pod("dear-sibling", node="gpu", labels=WEB, **MEDIUM),
        pod("bystander", node="gpu"),
    )
    cluster.start_scheduler(*form)

    assert cluster.place(pod("urgent", gpus=8, **URGENT, **capped(WEB, 2))) == "gpu"
    assert evicted(cluster, created) == {"gpu-hog", "cheap-sibling"}


def test_the_stock_scheduler_evicts_the_cheapest_victim_whatever_its_card(cluster):
    created = cluster.given(*full_node("t4", "T4", **LOW), *full_node("h100", "H100", **MEDIUM))
    cluster.start_stock_scheduler()

    assert cluster.place(pod("urgent", gpus=8, **URGENT, **annotations(gpu_models="H100"))) == "t4"
    assert evicted(cluster, created) == {"t4-hog"}


def test_preempt_drops_nodes_where_evictions_would_not_help(cluster, form):
    created = cluster.given(
        *full_node("wrong-card", "T4", **LOW),
        *full_node("at-its-cap", "H100", **LOW),
        pod("equal-sibling", node="at-its-cap", labels=WEB, **URGENT),
        *full_node("usable", "H100", **MEDIUM),
    )
    urgent = pod("urgent", gpus=8, **URGENT, **capped(WEB, 1))
    urgent["metadata"]["annotations"] |= annotations(gpu_models="H100")["annotations"]
    cluster.start_scheduler(*form)

    assert cluster.place(urgent) == "usable"
    assert evicted(cluster, created) == {"usable-hog"}


def test_nobody_dies_for_a_pod_that_no_card_suits(cluster, form):
    created = cluster.given(gpu_node("free", card="T4"), *full_node("full", "T4", **LOW))
    tap = cluster.start_tapped_scheduler(*form)

    cluster.api.create(pod("urgent", gpus=8, **URGENT, **annotations(gpu_models="H100")))
    cluster.api.wait_refused("urgent")

    assert list(tap.calls("filter")[0].reply["FailedAndUnresolvableNodes"]) == ["free"]
    assert not tap.calls("preempt")[0].reply["NodeNameToMetaVictims"]
    assert evicted(cluster, created) == set()


@pytest.mark.parametrize("cluster", ["default", "rechecking"], indirect=True)
def test_exactly_one_victim_dies_while_the_watch_is_behind(cluster, form):
    created = cluster.given(*(obj for i in range(4) for obj in full_node(f"gpu-{i}", **LOW)))
    cluster.start_scheduler(*form)
    cluster.proxy.faults.watch_delay = 2

    chosen = cluster.place(pod("urgent", gpus=8, **URGENT))

    assert evicted(cluster, created) == {f"{chosen}-hog"}


def test_a_cap_that_only_a_dead_victim_fills_starts_no_second_preemption(cluster):
    created = cluster.given(*(obj for i in range(4) for obj in full_node(f"gpu-{i}", labels=WEB, **LOW)))
    cluster.proxy.faults.watch_delay = math.inf
    tap = cluster.start_tapped_scheduler()

    cluster.api.create(pod("urgent", gpus=8, **URGENT, **capped(WEB, 1)))
    wait_until(lambda: any(call.reply["Error"] for call in tap.calls("filter")), "filter to ask for a retry")
    cluster.proxy.heal()

    chosen = cluster.api.wait_bound("urgent")
    assert evicted(cluster, created) == {f"{chosen}-hog"}


def test_a_candidate_that_only_our_cap_refuses_gets_no_victims(cluster, form):
    new, sibling, bystander, *_ = cluster.given(
        pod("urgent", **URGENT, **capped(WEB, 1)),
        pod("low-sibling", node="resolvable", labels=WEB, **LOW),
        pod("bystander", node="resolvable", **LOW),
        pod("equal-sibling", node="hopeless", labels=WEB, **URGENT),
        gpu_node("resolvable"),
        gpu_node("hopeless"),
    )

    assert preempt(cluster, form, new, {"resolvable": [], "hopeless": []}) == {}
    # The control: once kube-scheduler has a reason of its own to preempt there, the sibling goes too.
    kept = preempt(cluster, form, new, {"resolvable": [bystander], "hopeless": []})
    assert set(kept["resolvable"][0]) == {uid(sibling), uid(bystander)}
    assert list(kept) == ["resolvable"]


def test_an_added_victim_counts_against_its_budget_so_the_safe_node_wins(cluster, form):
    guarded = {"budget": "none-to-spare"}
    new, protected, _, hog, *rest = cluster.given(
        pod("urgent", gpus=8, **URGENT, **capped(WEB, 1)),
        pod("protected", node="guarded", labels=WEB | guarded, **LOW),
        *full_node("guarded"),
        # Dearer victims: but for the budget, the scheduler would choose the other node.
        *full_node("safe", **MEDIUM),
        pod("unprotected", node="safe", labels=WEB, **MEDIUM),
        disruption_budget("guard", guarded, minAvailable=1),
    )

    assert preempt(cluster, form, new, {"guarded": [hog]}) == {"guarded": ([uid(protected), uid(hog)], 1)}

    cluster.start_scheduler(*form)
    assert cluster.api.wait_bound("urgent") == "safe"
    assert evicted(cluster, [protected, hog, *rest]) == {"safe-hog", "unprotected"}


def test_among_equal_candidates_the_one_that_breaks_no_job_wins(cluster, form):
    job = {"batch.kubernetes.io/job-name": "training"}
    workers = (obj for i in range(9) for obj in full_node(f"worker-{i}", labels=job, **LOW))
    created = cluster.given(*workers, *full_node("loner", **LOW))
    cluster.start_scheduler(*form)

    assert cluster.place(pod("urgent", gpus=8, **URGENT)) == "loner"
    assert evicted(cluster, created) == {"loner-hog"}
