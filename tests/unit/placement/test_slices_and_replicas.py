"""A device plugin may list replicas or slices of a card as if each were a GPU."""

import pytest

from tests.harness.builders import GPU, annotations, gpu_node, node, pod, replicas
from tests.harness.in_process.cli import answer, invoke
from tests.harness.in_process.planner import InProcessPlanner, destinations
from tests.unit.rebalance.defragment_support import defragment

GKE, AWS = "cloud.google.com/gke-", "karpenter.k8s.aws/instance-gpu-"


def nvidia(product, memory, **labels):
    stated = {"product": product, "memory": memory, **labels}
    return {f"{GPU}.{key.replace('_', '-')}": str(value) for key, value in stated.items()}


L4, A100 = nvidia("NVIDIA-L4", 23034), nvidia("NVIDIA-A100-SXM4-80GB", 81920)
MIG = nvidia("NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", 9728, count=14)
TIME_SLICED = nvidia("NVIDIA-L4-SHARED", 23034, count=2, replicas=4, sharing_strategy="time-slicing")
# The model, the labels of a whole card, those of a cut one, how many the node lists, and of how many cards.
CUTS = {
    "time-slicing": ("L4", L4, TIME_SLICED, 8, 2),
    "MPS": ("L4", L4, nvidia("NVIDIA-L4-SHARED", 23034, replicas=4, sharing_strategy="mps"), 4, 1),
    "old time-slicing": ("L4", L4, nvidia("NVIDIA-L4-SHARED", 23034, count=2), 6, 2),
    "MIG": ("A100 80GB", A100, MIG, 14, 2),
    "MIG by memory": ("A100", A100, nvidia("NVIDIA-A100-SXM4-80GB-MIG-1g.20gb", 19968), 8, 2),
    "time-sliced MIG": ("A100", A100, nvidia("A100-SXM4-40GB-MIG-3g.20gb-SHARED", 19968, replicas=2), 4, 1),
    "vGPU": ("A10", nvidia("NVIDIA-A10-24Q", 24512), nvidia("NVIDIA-A10-4Q", 4096), 1, 1),
    "vGPU of an unknown card": (
        "RTX6000P",
        nvidia("RTX6000P", 24576),
        nvidia("GRID-RTX6000P-6Q", 6144),
        1,
        1,
    ),
    "AWS": ("L4", L4, {f"{AWS}name": "l4", f"{AWS}memory": "2861"}, 1, 1),
    "GKE sharing": (
        "L4",
        L4,
        {f"{GKE}accelerator": "nvidia-l4", f"{GKE}max-shared-clients-per-gpu": "3"},
        6,
        2,
    ),
    "GKE MIG": (
        "A100",
        A100,
        {f"{GKE}accelerator": "nvidia-tesla-a100", f"{GKE}gpu-partition-size": "1g.5gb"},
        7,
        1,
    ),
}
every_cut = pytest.mark.parametrize(("model", "whole", "cut", "listed", "cards"), CUTS.values(), ids=CUTS)


def listing(name, labels, count, resource=GPU):
    return node(name, labels=labels, resources={resource: count})


@every_cut
def test_a_pod_that_names_a_model_gets_a_whole_card_while_one_is_free(
    given, model, whole, cut, listed, cards
):
    extender = given(listing("cut", cut, listed), listing("whole", whole, 8), offline=True)
    wanting = pod("p", gpus=1, **annotations(gpu_models=model))
    assert extender.winner(wanting) == "whole"

    extender.add(pod("tenant", gpus=8, node="whole"))
    assert extender.filter(wanting).passed == ["cut"]


@every_cut
def test_top_counts_physical_cards(saved, model, whole, cut, listed, cards):
    (found,) = answer("top", "--snapshot", saved(listing("cut", cut, listed)))["models"]
    assert (found["gpus"], found["largestFit"]["free"]) == (cards, cards)
    assert found["handedOutAs"] != "card"


def test_top_shows_a_card_as_partly_used_until_all_its_replicas_are(saved):
    def counts(taken):
        tenants = [pod(f"p{n}", gpus=1, node="a") for n in range(taken)]
        (model,) = answer("top", "--snapshot", saved(listing("a", TIME_SLICED, 8), *tenants))["models"]
        return tuple(model["nodes"][0][key] for key in ("used", "partlyUsed", "free"))

    assert [counts(n) for n in (0, 1, 6, 7, 8)] == [(0, 0, 2), (0, 1, 1), (0, 2, 0), (1, 1, 0), (2, 0, 0)]
    assert "4 replicas a card" in invoke("top", "--snapshot", saved(listing("a", TIME_SLICED, 8))).stdout


def test_a_node_selector_names_a_model_too(given):
    named = {f"{AWS}name": "l4"}
    nodes = (
        listing("cut", named | {f"{AWS}memory": "2861"}, 1),
        listing("whole", named | {f"{AWS}memory": "22888"}, 1),
    )
    assert given(*nodes).winner(pod("p", gpus=1, nodeSelector=named)) == "whole"


def test_a_pod_that_takes_any_gpu_still_gets_the_smallest(given):
    assert given(listing("cut", MIG, 14), listing("whole", A100, 8)).winner(pod("p", gpus=1)) == "cut"


def test_several_gpus_are_several_cards(given):
    extender = given(
        listing("replicas", TIME_SLICED, 8), listing("slices", MIG, 14), listing("whole", A100, 8)
    )

    assert extender.winner(pod("two", gpus=2)) == "whole"
    assert extender.filter(pod("two", gpus=2)).passed == ["replicas", "slices", "whole"]
    assert extender.filter(pod("three", gpus=3)).unresolvable == {
        "replicas": f"node's {GPU} are replicas of fewer than 3 cards"
    }


@pytest.mark.parametrize(
    ("resource", "limits"), [(GPU, [1, 1, 1]), (f"{GPU}.shared", [3])], ids=["one each", "asks for replicas"]
)
def test_containers_may_take_more_replicas_than_there_are_cards(given, resource, limits):
    containers = [{"resources": {"limits": {resource: str(n)}}} for n in limits]
    assert given(listing("a", TIME_SLICED, 8, resource)).filter(pod("p", containers=containers)).passed == [
        "a"
    ]


def test_whole_cards_beside_renamed_replicas_are_whole(given):
    both = node("a", labels=TIME_SLICED, resources={GPU: 3, f"{GPU}.shared": 4})
    assert given(both).filter(pod("p", gpus=3)).passed == ["a"]


@pytest.mark.parametrize(("asks", "moves"), [({"gpu_models": "A100 80GB"}, False), ({}, True)])
def test_defragmenting_takes_no_named_card_away_for_a_slice(asks, moves):
    running = replicas("serve", ["whole", "whole"], gpus=1, **annotations(**asks))
    waiting = pod("big", gpus=8, **annotations(min_gpu_memory="70Gi"))
    planner = InProcessPlanner(gpu_node("whole"), listing("cut", MIG, 14), *running, waiting)

    assert destinations(planner.plan(defragment())) == ({"serve-0": "cut", "serve-1": "cut"} if moves else {})


@pytest.mark.parametrize(
    ("product", "memory"),
    [("NVIDIA-GH200-480GB", 97871), ("Tesla-T4", 15360), ("NVIDIA-H100-NVL", 95830), ("Tesla-K40c", 11441)],
)
def test_whole_cards_are_not_taken_for_fractions(saved, product, memory):
    (model,) = answer("top", "--snapshot", saved(listing("a", nvidia(product, memory), 1)))["models"]
    assert (model["handedOutAs"], model["perCard"]) == ("card", 1)


@pytest.mark.parametrize(
    ("resource", "labels", "cards"),
    [
        ("amd.com/cpx_nps4", {}, 2),
        ("amd.com/gpu", {"amd.com/gpu.compute-memory-partition": "qpx_nps1"}, 4),
        ("amd.com/gpu", {"amd.com/gpu.compute-memory-partition": "spx_nps1"}, 16),
        ("gpu.intel.com/i915", {"gpu.intel.com/device.count": "2"}, 2),
        ("nvidia.com/mig-3g.40gb", A100, 8),
    ],
)
def test_other_resources_count_as_physical_cards_too(saved, resource, labels, cards):
    assert (
        answer("top", "--snapshot", saved(listing("a", labels, 16, resource)))["models"][0]["gpus"] == cards
    )
