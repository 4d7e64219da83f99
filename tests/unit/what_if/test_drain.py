"""`schedule --drain`."""

import pytest

from extender.model.errors import InvalidInput
from tests.harness import dra_builders as dra
from tests.harness.builders import (
    app_budget,
    gang,
    gpu_node,
    gpu_nodes,
    node,
    owned,
    pod,
    replicas,
    with_metadata,
)
from tests.harness.in_process.cli import invoke
from tests.harness.share_builders import shared_node, tenant


def job(name, nodes, **options):
    return [owned(each, name, "Job") for each in gang(name, len(nodes), nodes, **options)]


def test_it_says_which_pods_move_wait_stay_or_are_lost(schedule):
    pods = [
        *replicas("web", "aaa", gpus=2),
        pod("bare", node="a"),
        owned(pod("agent", node="a"), "agent", "DaemonSet"),
        pod("pending"),
    ]

    found = schedule([gpu_node("a"), gpu_node("b", gpus=4), *pods], flags=("--drain", "a"))

    assert [(each["from"], each["node"]) for each in found["pods"]] == [("a", "b"), ("a", "b"), ("a", None)]
    assert found["drain"] == {
        "nodes": ["a"],
        "moved": 2,
        "waiting": 1,
        "lost": ["default/bare"],
        "budgets": [],
        "brokenJobs": [],
        "unevictable": [],
        "localData": [],
    }


def test_it_names_the_pods_on_which_kubectl_drain_would_stop(schedule):
    scratch = replicas("cache", "a", volumes=[{"name": "tmp", "emptyDir": {}}])
    budgets = [with_metadata(app_budget("web", 5), name=name) for name in ("one", "two")]

    found = schedule([*gpu_nodes("ab"), *replicas("web", "a"), *scratch, *budgets], flags=("--drain", "a"))

    assert (found["drain"]["unevictable"], found["drain"]["localData"]) == (
        ["default/web-0"],
        ["default/cache-0"],
    )


@pytest.mark.parametrize(("spare", "replaced"), [("d", 0), ("de", 2)])
def test_a_job_breaks_and_its_replacements_start_together_or_not_at_all(schedule, spare, replaced):
    cluster = [*gpu_nodes(f"abc{spare}z"), *job("train", "abc"), *job("untouched", "z")]

    found = schedule(cluster, flags=("--drain", "node/a,b"))["drain"]

    assert found["brokenJobs"] == [
        {"job": "default/train", "running": 3, "evicted": 2, "replaced": replaced, "gpusElsewhere": 8}
    ]


def test_a_job_that_a_replacement_would_preempt_breaks_too(schedule):
    cluster = [*gpu_nodes("abc"), *replicas("urgent", "a", gpus=8, priority=10), *job("train", "bc")]

    (broken,) = schedule(cluster, flags=("--drain", "a"))["drain"]["brokenJobs"]

    assert (broken["job"], broken["evicted"], broken["replaced"]) == ("default/train", 1, 0)


def test_nodes_are_chosen_by_label_in_whatever_order_they_were_saved(nodes_of):
    old = [gpu_node(name, labels={"pool": "old"}) for name in "ab"]
    cluster = [old[0], *replicas("web", "abc", gpus=1), old[1], gpu_node("c")]

    assert nodes_of(cluster, flags=("--drain-selector", "pool=old")) == {"web-0": "c", "web-1": "c"}


def test_new_workloads_get_what_the_drain_leaves(nodes_of):
    cluster = [*gpu_nodes("ab"), *replicas("web", "a", gpus=8)]

    assert nodes_of(cluster, pod("new", gpus=1), flags=("--drain", "a")) == {"web-0": "b", "new": None}


def test_a_replacement_gets_a_new_claim_from_its_template(nodes_of):
    holder = dra.claiming(owned(pod("web-0", node="a"), "web"), template="one")
    slices = [dra.nvidia_slice(name, cards=1) for name in "ab"]
    cluster = [
        node("a"),
        node("b"),
        node("c"),
        dra.device_class(),
        *slices,
        dra.claim_template("one"),
        holder,
    ]

    assert nodes_of(cluster, flags=("--drain", "a")) == {"web-0": "b"}


def test_the_text_names_budgets_and_broken_jobs(saved):
    cluster = saved(*gpu_nodes("ab"), *replicas("web", "aa"), app_budget("web", 0), *job("train", "ab"))

    lines = invoke("schedule", "--snapshot", cluster, "--drain", "a").stdout.splitlines()

    assert lines[0].split() == ["POD", "FROM", "NODE", "NOTE"]
    assert "Draining a: 2 pod(s) move, 1 wait and 0 are lost." in lines
    assert any(line.startswith("Budget default/web allows 0 of these 2") for line in lines)
    assert lines[-1].split() == ["default/train", "2", "1", "0", "8"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--drain", "x"), "there is no node 'x'"),
        (("--drain-selector", "a=b"), "none matches"),
        (("--drain-selector", ""), "none matches"),
    ],
)
def test_a_drain_of_nothing_is_refused(schedule, flags, cause):
    with pytest.raises(InvalidInput, match=cause):
        schedule(gpu_nodes("a"), flags=flags)


def test_a_share_is_given_cards_afresh(nodes_of):
    pods = [owned(tenant(f"web-{n}", "a-0", 8000), "web") for n in range(2)]
    cluster = [shared_node("a"), shared_node("b"), tenant("other", "b-0", 8000), *pods]

    assert nodes_of(cluster, flags=("--drain", "a", "--shared-gpus")) == {"web-0": "b", "web-1": None}


def test_the_drain_uses_up_a_budget_before_any_replacement_preempts(schedule):
    low = [*replicas("web", "ab", gpus=4), pod("spare", gpus=4, node="c", priority=1)]
    nodes = [gpu_node("a"), gpu_node("b", gpus=4), gpu_node("c", gpus=4)]
    cluster = [*nodes, *low, app_budget("web", 1), *replicas("urgent", "a", gpus=4, priority=9)]

    assert schedule(cluster, flags=("--drain", "a"))["pods"][0]["victims"] == ["default/spare"]
