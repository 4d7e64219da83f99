"""`top`, `explain`, `schedule`, `snapshot` and `simulate` on GPUs that DRA or HAMi hands out."""

import copy

import pytest

from extender.inspection.doctor.gpu_labels import check_gpu_labels
from extender.model.errors import InvalidInput
from tests.harness.builders import GPU, annotations, gpu_node, node, pod
from tests.harness.dra_builders import (
    MIG,
    NVIDIA,
    PCIE_ROOT,
    allocated,
    amd_slice,
    claim,
    claim_template,
    claiming,
    device_class,
    dynamic_mig_slices,
    matching,
    nvidia_slice,
    request,
    resource_slice,
    shareable,
    tainted,
)
from tests.harness.dra_clusters import L4, claimant, definitions, dra_nodes, full, holding
from tests.harness.in_process.cli import answer, invoke
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.share_builders import card, share_pod, shared_node, tenant

INDEX = f"device.attributes['{NVIDIA}'].index == 0"


def by_node(models):
    keys = "used", "partlyUsed", "free", "stranded"
    return {n["name"]: tuple(n[key] for key in keys) for model in models for n in model["nodes"]}


def explained(snapshot, *flags):
    return answer("explain", "default/p", "--snapshot", snapshot, *flags)["pods"][0]


def test_top_shows_one_model_whichever_way_it_is_handed_out(saved):
    cluster = saved(
        *definitions(),
        *dra_nodes("a"),
        gpu_node("b", card="H100"),
        *dra_nodes("c", 2, **L4),
        *holding("x", "a", [0, 5]),
    )
    h100, l4 = answer("top", "--snapshot", cluster)["models"]

    assert (h100["model"], h100["memoryMib"], h100["gpus"], h100["used"]) == (
        "NVIDIA-H100-80GB-HBM3",
        81559,
        16,
        2,
    )
    assert (l4["model"], l4["resource"], l4["free"]) == ("NVIDIA L4", GPU, 2)


def test_top_counts_each_card_once_however_it_is_split_or_shared(saved):
    part = request(capacity={"memory": "20Gi"})
    cluster = saved(
        *definitions(),
        *map(node, ("static", "dynamic", "shared", "amd", "broken")),
        nvidia_slice("static", 3, mig={0: ["3g.40gb", "3g.40gb"], 1: ["1g.10gb"] * 7}),
        allocated(
            claim("a", request(count=2, of=MIG)), "static", "gpu-0-mig-3g40gb-9-0", "gpu-0-mig-3g40gb-9-4"
        ),
        *dynamic_mig_slices("dynamic", 3),
        allocated(claim("b", request(of=MIG)), "dynamic", "gpu-0-mig-1g10gb-19-0"),
        allocated(claim("c"), "dynamic", "gpu-1"),
        shareable(nvidia_slice("shared", 2)),
        *(allocated(claim(name, part), "shared", "gpu-1", consumed={"memory": "20Gi"}) for name in "de"),
        amd_slice("amd", 2, partitions=8),
        tainted(nvidia_slice("broken", 4), "gpu-3"),
    )
    assert by_node(answer("top", "--snapshot", cluster)["models"]) == {
        "static": (1, 0, 2, 0),
        "dynamic": (1, 1, 1, 0),
        "shared": (0, 1, 1, 0),
        "amd": (0, 0, 2, 0),
        "broken": (0, 0, 3, 1),
    }


def test_top_does_not_call_cards_free_that_an_unknown_claim_may_hold(saved):
    running, _ = holding("x", "a", [0])
    assert by_node(answer("top", "--snapshot", saved(*dra_nodes("a"), running))["models"]) == {
        "a": (0, 0, 0, 8)
    }


def test_a_snapshot_gives_the_same_answers_as_its_source(saved, tmp_path):
    source = saved(*definitions(), *dra_nodes("ab"), *holding("x", "a", [0, 1]), claimant("p", 4))
    invoke("snapshot", "--snapshot", source, "-o", copy := tmp_path / "copy.yaml")

    assert answer("top", "--snapshot", copy) == answer("top", "--snapshot", source)
    assert explained(copy)["node"] == explained(source)["node"] == "a"


def test_schedule_places_claims_until_the_cards_run_out(saved):
    cluster = saved(*definitions(), *dra_nodes("ab"), *(claimant(f"p{n}", 3) for n in range(5)))
    nodes = [each["node"] for each in answer("schedule", "--snapshot", cluster)["pods"]]
    assert sorted(nodes, key=str) == [None, "a", "a", "b", "b"]


def test_pods_that_share_a_claim_go_to_one_node_and_take_it_once(saved):
    sharers = [claiming(pod(f"p{n}"), claim="shared") for n in range(3)]
    cluster = saved(
        *definitions(), *dra_nodes("ab"), claim("shared", request(count=8)), *sharers, claimant("q", 8)
    )
    placed = {each["pod"]: each["node"] for each in answer("schedule", "--snapshot", cluster)["pods"]}

    assert {placed[f"default/p{n}"] for n in range(3)} | {placed["default/q"]} == {"a", "b"}
    assert len({placed[f"default/p{n}"] for n in range(3)}) == 1


def test_a_running_pod_is_explained_as_if_its_claim_were_released(saved):
    assert explained(saved(*definitions(), *dra_nodes("ab"), *holding("p", "a", range(8))))["fitting"] == 2


@pytest.mark.parametrize(
    ("wish", "constraints", "detail"),
    [
        (request(count=7), (), "6 of 8 free, short by 1"),
        (request(count=9), (), "8 match in all"),
        (request(of=MIG), (), "no device matches"),
        (request(count=4), [matching(PCIE_ROOT)], f"not with the {PCIE_ROOT}"),
    ],
)
def test_explain_says_what_a_claim_lacks(saved, wish, constraints, detail):
    template = claim_template("wish", wish, constraints=constraints)
    wanting = claiming(pod("p"), template=template)
    cluster = saved(
        *definitions(), template, node("cpu"), *dra_nodes("a"), *holding("x", "a", [0, 4]), wanting
    )

    (miss,) = explained(cluster)["nearestMiss"]

    assert (miss["node"], miss["reason"]) == ("a", "cannot allocate all claims")
    assert detail in miss["detail"]


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        ([claim_template("wish", request("gpu", 1, INDEX))], "index"),
        ([claim_template("wish", request(allocationMode="Most"))], "allocationMode 'Most'"),
        (
            [
                claim_template("wish"),
                resource_slice(None, NVIDIA, nvidia_slice("x")["spec"]["devices"], pool="far"),
            ],
            "not tied to one node",
        ),
    ],
)
def test_explain_names_what_it_cannot_evaluate(saved, objects, named):
    found = explained(saved(*definitions(), *dra_nodes("a"), *objects, claiming(pod("p"), template="wish")))
    assert found["fitting"] == 1
    assert named in found["notEvaluated"][0]


def test_explain_names_a_template_that_does_not_exist(saved):
    found = explained(saved(*definitions(), *dra_nodes("a"), claiming(pod("p"), template="typo")))
    assert found["refusals"][0]["reason"] == "ResourceClaimTemplate 'typo' not found"


def test_explain_says_who_would_have_to_preempt_for_a_claim(saved):
    found = explained(
        saved(*definitions(), *dra_nodes("a"), *full("a", gpus=4), claimant("p", 4, priority=9))
    )
    assert len(found["victims"]) == 1
    assert any("--evict-for claims" in note for note in found["notes"])


def test_simulate_replays_claims_as_cards(saved):
    def result(*objects):
        return answer("simulate", "--snapshot", saved(*objects))

    plain = [*(gpu_node(n, card="H100") for n in "ab"), *(pod(f"a{n}", gpus=2, node="a") for n in range(4))]
    assert result(*definitions(), *dra_nodes("ab"), *full("a", gpus=2)) == result(*plain)


@pytest.mark.parametrize(
    ("cards", "others", "wanting", "detail"),
    [
        ([card("a-0")], [], pod("p", gpus=2), f"asks for 2 cards; the node has 1, though it lists 10 {GPU}"),
        ([card("a-0"), card("a-1", health=False)], [], pod("p", gpus=2), "1 of the node's 2 are unhealthy"),
        ([card("a-0")], [], share_pod("p", 1, annotations={"nvidia.com/use-gputype": "H200"}), "accept 0"),
        ([card("a-0")], [], share_pod("p", 999_999), "the largest card has"),
        (
            [card("a-0", count=1)],
            [tenant("x", "a-0", 1)],
            share_pod("p", 1),
            "the 1 containers that it may have",
        ),
        ([card("a-0"), card("a-1")], [tenant("x", "a-0", 1)], pod("p", gpus=2), "1 card(s) have room"),
    ],
    ids=["too few", "unhealthy", "wrong model", "too small", "too many containers", "one is in use"],
)
def test_explain_names_the_real_obstacle_on_shared_cards(saved, cards, others, wanting, detail):
    found = explained(saved(shared_node("a", cards), *others, wanting), "--shared-gpus")
    assert any(detail in miss["detail"] for miss in found["nearestMiss"]), found["nearestMiss"]


@pytest.mark.parametrize(
    ("selector", "stranded"),
    [
        ({"pool": "a", "device": "gpu-1"}, (1, 0)),
        ({"driver": NVIDIA}, (2, 2)),
        ({"deviceClassName": MIG}, (0, 0)),
        ({"deviceClassName": NVIDIA, "pool": "b"}, (0, 2)),
        (None, (0, 0)),
    ],
)
def test_a_taint_rule_takes_cards_out_of_reach(saved, selector, stranded):
    rule = {
        "apiVersion": "resource.k8s.io/v1alpha3",
        "kind": "DeviceTaintRule",
        "metadata": {"name": "repair"},
        "spec": {"deviceSelector": selector, "taint": {"key": "repair", "effect": "NoSchedule"}},
    }
    for objects in ([rule, *dra_nodes("ab", 2), *definitions()], [*definitions(), *dra_nodes("ab", 2), rule]):
        counts = by_node(answer("top", "--snapshot", saved(*objects))["models"])
        assert (counts["a"][3], counts["b"][3]) == stranded


def test_objects_of_v1beta1_are_read(saved):
    def as_beta(raw):
        raw = copy.deepcopy(raw) | {"apiVersion": "resource.k8s.io/v1beta1"}
        if raw["kind"] == "ResourceSlice":
            raw["spec"]["devices"] = [
                {"name": each.pop("name"), "basic": each} for each in raw["spec"]["devices"]
            ]
        else:
            raw["spec"]["spec"]["devices"]["requests"] = [{"name": "gpu", **request(count=3)["exactly"]}]
        return raw

    objects = (
        device_class(),
        node("a"),
        node("b"),
        claiming(pod("p", **annotations(gpu_models="H100")), template="wish"),
    )
    older = nvidia_slice("a", 2), nvidia_slice("b", 3), claim_template("wish")
    found = explained(saved(*objects, *map(as_beta, older)))
    assert (found["fitting"], found["node"], found["notEvaluated"]) == (1, "b", [])


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (claim("wish") | {"kind": "ResourceClaimTemplate"}, "under spec.spec"),
        (claim("wish", request(count=-1)), "is negative"),
        (nvidia_slice("a", [0, 0]), "the same name"),
    ],
)
def test_slips_in_a_written_file_are_named(saved, slip, message):
    with pytest.raises(InvalidInput, match=message):
        invoke("top", "--snapshot", saved(node("a"), slip))


def test_a_file_with_claims_and_no_slices_gets_a_warning(saved, caplog):
    invoke("top", "--snapshot", saved(*dra_nodes("a"), claimant("p")))
    assert not caplog.records
    invoke("top", "--snapshot", saved(node("a"), claimant("p")))
    assert "no ResourceSlices were read" in caplog.text


def test_doctor_warns_of_cards_that_are_handed_out_twice():
    engine = InProcessEngine(gpu_node("both"), nvidia_slice("both"), *dra_nodes("a"), gpu_node("b")).engine
    (finding,) = check_gpu_labels(engine)
    assert "both a device plugin and a DRA driver: both" in str(finding)
