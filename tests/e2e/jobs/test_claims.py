"""GPUs that DRA hands out, with the real kube-scheduler and claim controller.

There is no kubelet and no driver: the slices are written as the drivers publish them.
"""

import pytest

from tests.e2e.jobs.support import BEHIND, HOLD_SOON, URGENT
from tests.harness.builders import HOSTNAME, annotations, gang, gpu_node, node, pod
from tests.harness.dra_builders import (
    CHANNEL,
    channel_slice,
    claim,
    claim_template,
    claiming,
    nvidia_slice,
    request,
)
from tests.harness.dra_clusters import L4, claimant, definitions, dra_nodes
from tests.harness.in_process.cli import answer
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.usefixtures("claim_controller")
EVICTING = (*BEHIND, "--evict-for", "claims")


def on(name):
    return {"nodeSelector": {HOSTNAME: name}}


def cards_by_node(cluster):
    """Those in use, by a fresh look at the cluster."""
    models = answer("top", "--kubeconfig", cluster.proxy.kubeconfig)["models"]
    return {each["name"]: each["used"] for model in models for each in model["nodes"]}


def test_small_claims_share_a_node_so_that_large_ones_start(start):
    cluster = start(*definitions(), *dra_nodes("abcd"), *dra_nodes(["small"], 0), *dra_nodes("e", 1, **L4))
    h100 = annotations(gpu_models="H100")

    assert {cluster.place(pod(f"web-{n}", cpu=4)) for n in range(3)} == {"small"}
    cluster.api.create_all(claimant(f"one-{n}", cpu=2, **h100) for n in range(8))
    assert len(set(cluster.wait_whole("one", 8))) == 1
    cluster.api.create_all(claimant(f"eight-{n}", 8) for n in range(3))
    cluster.wait_whole("eight", 3)

    models = answer("top", "--kubeconfig", cluster.proxy.kubeconfig)["models"]
    assert [(each["model"], each["used"], each["free"]) for each in models] == [
        ("NVIDIA H100 80GB HBM3", 32, 0),
        ("NVIDIA L4", 0, 1),
    ]


def test_an_urgent_claim_and_an_urgent_gang_evict_what_they_need_and_start(start):
    cluster = start(*definitions(), *dra_nodes("abc"), *dra_nodes("l", **L4), flags=EVICTING)
    cluster.api.create_all(claimant(f"low-{name}{n}", 4, **on(name)) for name in "abcl" for n in range(2))
    cluster.wait_whole("low", 8)

    assert cluster.place(claimant("urgent", 2, **URGENT, **annotations(gpu_models="L4"))) == "l"
    assert (len(cluster.living("low-l")), len(cluster.living("low"))) == (1, 7)
    cluster.wait_event("urgent", "Preempting", "for its claims")

    cluster.api.create_all(claiming(each, template="gpus-8") for each in gang("huge", 4, gpus=0, **URGENT))
    cluster.wait_event("huge-0", "Waiting")
    assert (cluster.bound("huge"), len(cluster.living("low"))) == ({}, 7)
    cluster.end(*cluster.living("huge"))

    cluster.api.create_all(claiming(each, template="gpus-8") for each in gang("train", 2, gpus=0, **URGENT))
    cluster.wait_whole("train", 2)
    cluster.settle()
    assert len(cluster.living("low")) == 3


def test_a_gang_of_claims_starts_whole_or_not_at_all_and_room_is_held_for_it(start):
    cluster = start(*definitions(), *dra_nodes("ab"), policy=HOLD_SOON)
    cluster.place(claimant("tenant", **on("b")))

    cluster.api.create_all(claiming(each, template="gpus-8") for each in gang("train", 2, gpus=0))
    assert cluster.wait_held(2) == {"a", "b"}
    cluster.api.create(claimant("late"))
    cluster.api.wait_refused("late", "held for a job")
    assert cluster.bound() == {"tenant": "b"}

    cluster.end("tenant")
    assert cluster.wait_whole("train", 2) == ["a", "b"]


def test_a_gang_with_nvlink_channels_keeps_to_one_clique(start):
    names, clique = ["a1", "b1", "b2", "c1"], "nvidia.com/gpu.clique"
    nodes = [gpu_node(name, labels={clique: name[0]}) for name in names]
    link = claim_template("link", request(of=CHANNEL))
    cluster = start(*definitions(), link, *nodes, *map(channel_slice, names))

    members = gang("ring", 2, gpus=8, **annotations(keep_together=clique))
    cluster.api.create_all(claiming(each, template=link) for each in members)

    assert cluster.wait_whole("ring", 2) == ["b1", "b2"]


def test_the_count_survives_a_failed_bind_a_shared_claim_a_new_pool_and_a_restart(start):
    cluster = start(*definitions(), *dra_nodes("abcd"), claim("shared", request(count=3)))

    def free_cards():
        """A node without room for a claim gets a lower score than the idle node."""
        scores = {
            name: [cluster.extender.prioritize(claimant("probe", n), [name, "d"]) for n in range(1, 9)]
            for name in "abc"
        }
        return {name: sum(each[name] > each["d"] for each in found) for name, found in scores.items()}

    cluster.proxy.faults.forbidden = ("pods/binding",)
    cluster.api.create(claimant("retried", 2, **on("a")))
    wait_until(lambda: cluster.extender.metric("binds_total", outcome="failed"), "the bind to fail")
    wait_until(lambda: free_cards()["a"] == 6, "the allocation to count once")
    cluster.proxy.heal()
    cluster.api.wait_bound("retried")

    for name in ("first", "second"):
        cluster.place(claiming(pod(name, **on("b")), claim="shared"))
    cluster.end("first")
    cluster.place(claimant("kept", **on("c")))
    cluster.api.create(nvidia_slice("c", 5, generation=2))

    expected = {"a": 6, "b": 5, "c": 4}
    wait_until(lambda: free_cards() == expected, lambda: f"{expected}, not {free_cards()}")
    cluster.extender.restart()
    assert free_cards() == expected
    assert cards_by_node(cluster) == {"a": 2, "b": 3, "c": 1, "d": 0}

    cluster.end("second")
    wait_until(lambda: cards_by_node(cluster)["b"] == 0, "the shared claim to be released")


def test_without_the_rights_claims_are_left_to_kube_scheduler(start):
    forbidden = ("resourceslices", "resourceclaims", "resourceclaimtemplates")
    cluster = start(*definitions(), *dra_nodes("a"), node("cpu"), flags=EVICTING, forbidden=forbidden)

    assert cluster.place(claimant("all", 8)) == "a"
    cluster.api.create(claimant("urgent", **URGENT))
    cluster.api.wait_refused("urgent", "cannot allocate all claims")
    cluster.settle()
    assert cluster.living() == {"all", "urgent"}
