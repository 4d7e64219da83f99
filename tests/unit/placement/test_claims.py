"""Pods that claim their GPUs through DRA, behind kube-scheduler."""

import pytest

from extender.kube.catalog_kinds import RESOURCE_SLICES
from tests.harness.builders import GPU, annotations, gpu_node, node, pod, preferred_nodes
from tests.harness.dra_builders import (
    ALL,
    AMD,
    CHANNEL,
    INTEL,
    MIG,
    NVIDIA,
    PCIE_ROOT,
    allocated,
    amd_slice,
    channel_slice,
    claim,
    claim_template,
    claiming,
    device_class,
    dynamic_mig_slices,
    first_available,
    intel_slice,
    matching,
    nvidia_slice,
    request,
    resource_slice,
    shareable,
)
from tests.harness.dra_clusters import H100, L4, claimant, definitions, dra_nodes, full, holding
from tests.harness.in_process.extender import InProcessExtender

IS_L4 = f"device.attributes['{NVIDIA}'].productName == 'NVIDIA L4'"


def asking(*requests, name="p", constraints=(), **options):
    """A template, and a pod that uses it."""
    template = claim_template("wish", *requests, constraints=constraints)
    return template, claiming(pod(name, **options), template=template)


def test_small_claims_share_a_node_before_the_watch_shows_any_of_them(given):
    extender = given(*definitions(), *dra_nodes("abcd"))

    first = [extender.winner(claimant(f"p{n}")) for n in range(8)]
    ninth = extender.winner(claimant("p8"))

    assert len(set(first)) == 1
    assert ninth != first[0]


def test_a_claim_goes_where_it_leaves_whole_nodes_free(given):
    extender = given(
        *definitions(), *dra_nodes("abc"), *holding("x", "b", range(3)), *holding("y", "c", range(6))
    )
    assert extender.winner(claimant("two", 2)) == "c"
    assert extender.winner(claimant("four", 4)) == "b"


@pytest.mark.parametrize("offline", [False, True])
def test_filter_never_checks_the_fit_of_a_claim_again(given, offline):
    extender = given(*definitions(), *dra_nodes("a"), node("bare"), *full("a"), offline=offline)
    assert extender.filter(claimant("p", 8)).passed == ["a", "bare"]


def test_a_pod_with_no_gpu_keeps_off_the_nodes_that_have_some(given):
    assert given(*dra_nodes("ab"), node("cpu", cpu=2)).winner(pod("web")) == "cpu"


@pytest.mark.parametrize(
    ("asked", "passing"),
    [
        ({"gpu_models": "H100"}, ["h100"]),
        ({"gpu_models": "MI300X, Flex 170"}, ["amd", "intel"]),
        ({"min_gpu_memory": "40Gi"}, ["h100", "amd"]),
        ({"min_compute_capability": "8.9"}, ["h100", "l4"]),
        ({"min_compute_capability": "9.0"}, ["h100"]),
    ],
)
def test_annotations_need_no_node_labels(given, asked, passing):
    any_vendor = first_available(
        "gpu", *(request(each.split(".")[1], of=each) for each in (NVIDIA, AMD, INTEL))
    )
    template, wanting = asking(any_vendor, **annotations(**asked))
    others = node("amd"), amd_slice("amd"), node("intel"), intel_slice("intel")
    extender = given(*definitions(), template, *dra_nodes(["h100"]), *dra_nodes(["l4"], **L4), *others)

    assert extender.filter(wanting).passed == passing


def test_on_a_node_with_two_models_only_a_selector_makes_the_model_certain(given):
    cards = (
        nvidia_slice("a", [0, 1], **H100)["spec"]["devices"] + nvidia_slice("a", [2], **L4)["spec"]["devices"]
    )
    template, selecting = asking(request("gpu", 1, IS_L4), **annotations(gpu_models="L4"))
    labelled = node("a", labels={f"{GPU}.product": "NVIDIA-H100-80GB-HBM3"})
    extender = given(*definitions(), template, labelled, resource_slice("a", NVIDIA, cards))

    assert extender.filter(selecting).passed == ["a"]
    assert extender.filter(claimant("any", **annotations(gpu_models="L4"))).passed == []
    assert extender.filter(claimant("any", **annotations(gpu_models="H100"))).passed == []


def test_the_memory_of_a_partition_is_its_own(given):
    template, wanting = asking(request(of=MIG), **annotations(min_gpu_memory="20Gi"))
    slices = nvidia_slice("small", 2, mig={0: ["1g.10gb"]}), nvidia_slice("large", 2, mig={0: ["3g.40gb"]})
    assert given(*definitions(), template, node("small"), node("large"), *slices).filter(wanting).passed == [
        "large"
    ]


def test_the_first_entry_of_first_available_outweighs_packing(given):
    template, wanting = asking(first_available("gpu", request("l4", 1, IS_L4), request("any")))
    extender = given(
        *definitions(), template, *dra_nodes("a"), *dra_nodes("b", **L4), *holding("x", "a", range(7))
    )
    assert extender.winner(wanting) == "b"


def test_all_takes_the_node_with_the_fewest_cards(given):
    template, wanting = asking(request(count=ALL))
    assert given(*definitions(), template, *dra_nodes("a"), *dra_nodes("b", 2)).winner(wanting) == "b"


def test_a_node_on_which_an_expected_pod_splits_the_root_has_no_room(given):
    template, wanting = asking(request(count=4), constraints=[matching(PCIE_ROOT)])
    extender = given(*definitions(), template, *dra_nodes("ab"), *holding("x", "a", [4]))

    assert extender.winner(claimant("first")) == "a"
    assert extender.winner(wanting) == "b"


def test_a_share_joins_a_card_that_is_in_use(given):
    wish = request(capacity={"memory": "20Gi"})
    template, wanting = asking(wish)
    share = allocated(claim("x", wish), "b", "gpu-0", consumed={"memory": "20Gi"})
    whole = allocated(claim("y", request(count=3)), "a", "gpu-0", "gpu-1", "gpu-2")
    slices = [shareable(nvidia_slice(name)) for name in "ab"]
    assert given(*definitions(), template, node("a"), node("b"), *slices, share, whole).winner(wanting) == "b"


def test_a_partition_joins_a_card_that_is_split_already(given):
    template, wanting = asking(request(of=MIG))
    slices = [each for name in "ab" for each in dynamic_mig_slices(name, 2)]
    taken = allocated(claim("x", request(of=MIG)), "b", "gpu-0-mig-3g40gb-9-4")
    assert given(*definitions(), template, node("a"), node("b"), *slices, taken).winner(wanting) == "b"


def test_admin_access_takes_nothing(given):
    watcher = allocated(
        claim("x", request(count=ALL, adminAccess=True)), "a", *(f"gpu-{n}" for n in range(8))
    )
    extender = given(*definitions(), *dra_nodes("ab"), watcher, *holding("y", "b", [0]))
    assert extender.winner(claimant("p", 8)) == "a"


def test_a_plain_request_that_dra_serves_is_packed_beside_device_plugins(given):
    served = device_class(extendedResourceName=GPU)
    extender = given(served, *dra_nodes("ab"), gpu_node("plugin", card="H100"), *holding("x", "b", range(5)))

    assert extender.filter(pod("p", gpus=2)).passed == ["a", "b", "plugin"]
    assert [extender.winner(pod(name, gpus=n)) for name, n in (("p", 2), ("q", 1))] == ["b", "b"]
    assert extender.winner(pod("r", gpus=1)) != "b"


def test_a_plain_request_is_refused_where_no_class_serves_it(given):
    extender = given(*definitions(), *dra_nodes("a"), gpu_node("plugin"))
    assert extender.filter(pod("p", gpus=1)).passed == ["plugin"]


@pytest.mark.parametrize("is_known", [False, True], ids=["unknown to us", "known"])
def test_a_claim_for_an_nvlink_channel_changes_no_score(given, is_known):
    def member(name, **options):
        together = annotations(keep_together="rack", job_size="2")
        return pod(name, gpus=4, labels={"job-name": "ring"}, **together, **options)

    names = ["a1", "a2", "b1", "b2"]
    objects = [gpu_node(name, gpus=4, labels={"rack": name[0]}) for name in names]
    if is_known:
        objects += [*definitions(), claim_template("link", request(of=CHANNEL)), *map(channel_slice, names)]
    plain = given(*objects, member("ring-0", node="b1"))
    linked = given(*objects, claiming(member("ring-0", node="b1"), template="link"))

    scores = linked.scores(claiming(member("ring-1"), template="link"), ["a1", "a2", "b2"])

    assert scores == plain.scores(member("ring-1"), ["a1", "a2", "b2"])
    assert max(scores, key=scores.get) == "b2"


@pytest.mark.parametrize(
    "selector",
    [f"device.attributes['{NVIDIA}'].index == 0", "device.unheardOf()", "((("],
    ids=["no such key", "unknown function", "bad syntax"],
)
def test_a_claim_that_cannot_be_evaluated_keeps_its_other_wishes(given, selector):
    template, plain = asking(request("gpu", 1, selector))
    _, wishing = asking(request(), name="q", affinity=preferred_nodes("kubernetes.io/hostname", "b"))
    extender = given(*definitions(), template, *dra_nodes("ab"), *holding("x", "a", [0]))

    assert extender.filter(plain).passed == ["a", "b"]
    assert set(extender.scores(plain).values()) == {0}
    assert extender.winner(wishing) == "b"
    assert extender.winner(claimant("other")) == "a"


def test_while_slices_cannot_be_watched_kube_scheduler_chooses_alone():
    extender = InProcessExtender(*definitions(), *dra_nodes("ab"), *holding("x", "b", [0]))

    RESOURCE_SLICES.mark_stale(extender.cluster, True)
    assert set(extender.scores(claimant("p")).values()) == {0}

    RESOURCE_SLICES.mark_stale(extender.cluster, False)
    assert extender.winner(claimant("p")) == "b"
