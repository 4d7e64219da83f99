import json

import pytest

from extender.model.errors import InvalidInput
from tests.harness.builders import (
    HOSTNAME,
    WEB,
    ZONE,
    annotations,
    deployment,
    gpu_node,
    node,
    pod,
    replicas,
    spread_constraint,
    with_metadata,
)
from tests.harness.in_process.cli import answer, invoke
from tests.harness.share_builders import shared_node, with_cards, with_share

CARDS = [node("cpu"), gpu_node("t4", card="T4"), gpu_node("h100", card="H100"), gpu_node("a10", card="A10")]
PORT = [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]
APART = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": WEB}}
GROUP = {"kueue.x-k8s.io/pod-group-name": "job", "kueue.x-k8s.io/pod-group-total-count": "3"}


@pytest.fixture
def explained(saved):
    return lambda *objects, flags=(): answer("explain", "default/p", "--snapshot", saved(*objects), *flags)[
        "pods"
    ][0]


MISSES = {
    "card memory": (
        [*CARDS, pod("p", gpus=1, **annotations(min_gpu_memory="80Gi"))],
        ("h100", "asks 81920 MiB; the largest card has 81559", "81559 or less"),
    ),
    "capability": (
        [*CARDS, pod("p", gpus=1, **annotations(min_compute_capability="10.0"))],
        ("h100", "asks capability 10.0; the newest card has 9.0", "min-compute-capability"),
    ),
    "model": (
        [
            node("cpu"),
            gpu_node("t4", card="T4"),
            pod("p", gpus=1, **annotations(gpu_models="H100")),
        ],
        ("t4", "asks for H100; found Tesla-T4", "gpu-models"),
    ),
    "too many cards": (
        [gpu_node("a", gpus=4), gpu_node("b"), node("c"), pod("p", gpus=9)],
        ("b", "asks 9 nvidia.com/gpu; the node has 8 in all", "at most 8"),
    ),
    "busy cpu": (
        [node("a"), node("b"), pod("x", cpu=31, node="a"), pod("y", cpu="28500m", node="b"), pod("p", cpu=4)],
        ("b", "asks 4 cpu; 3500m of 32 free, short by 500m", "free 500m cpu"),
    ),
    "busy rather than too small": (
        [node("a", memory="63Gi"), node("b"), pod("x", memory="100Gi", node="b"), pod("p", memory="64Gi")],
        ("b", "asks 64Gi memory; 28Gi of 128Gi free, short by 36Gi", "at most 28Gi"),
    ),
    "taint": (
        [node("a", taints=[{"key": "team", "value": "ml", "effect": "NoSchedule"}]), pod("p")],
        ("a", "does not tolerate team=ml:NoSchedule", "toleration"),
    ),
    "cordon": (
        [node("a", unschedulable=True), pod("p")],
        ("a", "the node is cordoned", "kubectl uncordon a"),
    ),
    "label": (
        [node("a"), node("b", zone="z"), pod("p", nodeSelector={ZONE: "z", "disk": "ssd"})],
        ("b", "needs disk In ssd (the node has no such label)", "label the node"),
    ),
    "port": (
        [node("a"), pod("x", node="a", containers=PORT), pod("p", containers=PORT)],
        ("a", "host port TCP/80 is in use", "hostPort"),
    ),
    "anti-affinity": (
        [
            node("a"),
            pod("x", node="a", labels=WEB),
            pod(
                "p", affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
            ),
        ],
        ("a", f"1 conflicting pod(s) in {HOSTNAME}=a", "preferred"),
    ),
    "skew": (
        [
            node("a", zone="z1"),
            node("b", zone="z2", unschedulable=True),
            pod("x", node="a", labels=WEB),
            pod("p", labels=WEB, topologySpreadConstraints=[spread_constraint(WEB)]),
        ],
        ("a", "z1 has 1 against a minimum of 0, with maxSkew 1 (pods: z2=0, z1=1)", "maxSkew"),
    ),
    "cap": (
        [
            node("a", zone="z1"),
            pod("x", node="a", labels=WEB),
            pod(
                "p",
                labels=WEB,
                **annotations(spread=json.dumps(APART | {"topologyKey": ZONE, "maxPerDomain": 1})),
            ),
        ],
        ("a", "z1 would have 1 too many (pods: z1=1)", "relaxAfter"),
    ),
    "share": (
        [
            with_cards(gpu_node("a"), 1),
            with_share(pod("x", node="a"), 12000, card=0),
            with_share(pod("p"), 6000),
        ],
        (
            "a",
            "asks 1 x 6000 MiB and 0% of the cores; the emptiest card has 4000 of 16000 MiB and 100% free",
            "smaller",
        ),
    ),
}


@pytest.mark.parametrize(("objects", "expected"), MISSES.values(), ids=MISSES)
def test_the_nearest_miss_has_the_real_numbers_and_a_fix(explained, objects, expected):
    found = explained(*objects, flags=["--shared-gpus"])
    (miss,) = found["nearestMiss"]
    assert (miss["node"], miss["detail"]) == expected[:2]
    assert expected[2] in miss["fix"]
    assert found["node"] is None
    assert sum(len(group["nodes"]) for group in found["refusals"]) == found["nodes"]


def test_the_nearest_miss_lists_every_obstacle_on_its_node(explained):
    found = explained(node("a", cpu=1, memory="1Gi", unschedulable=True), pod("p", cpu=2, memory="2Gi"))
    reasons = [each["reason"] for each in found["nearestMiss"]]
    assert reasons == ["node(s) were unschedulable", "Insufficient cpu", "Insufficient memory"]


def test_the_best_node_is_the_one_that_schedule_picks_and_its_parts_add_up(saved):
    cluster = saved(gpu_node("idle"), gpu_node("busy"), pod("x", gpus=3, node="busy"), pod("p", gpus=1))
    (found,) = answer("explain", "p", "--snapshot", cluster)["pods"]
    assert found["node"] == answer("schedule", "--snapshot", cluster)["pods"][0]["node"] == "busy"
    assert [each["node"] for each in found["best"]] == ["busy", "idle"]
    for each in found["best"]:
        assert sum(part["weight"] * part["points"] for part in each["parts"]) == pytest.approx(
            each["total"], abs=0.1
        )


def test_victims_are_named(explained):
    found = explained(gpu_node("a"), pod("x", gpus=8, node="a"), pod("p", gpus=1, priority=10))
    assert (found["fitting"], found["node"], found["victims"]) == (0, "a", ["default/x"])


def test_a_running_pod_does_not_compete_with_itself(explained):
    found = explained(gpu_node("a"), gpu_node("b"), pod("p", gpus=8, node="a"))
    assert (found["boundTo"], found["fitting"]) == ("a", 2)


def test_room_kept_for_a_nominated_pod_is_not_offered(explained):
    nominee = pod("first", gpus=8, priority=5) | {"status": {"nominatedNodeName": "a"}}
    found = explained(gpu_node("a"), nominee, pod("p", gpus=1))
    assert "0 of 8 free" in found["nearestMiss"][0]["detail"]
    assert "nominated" in found["notes"][0]


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, "DRA resource claims"),
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}, "no claims were read"),
    ],
)
def test_what_is_not_evaluated_is_named_and_the_rest_is_explained(explained, spec, named):
    found = explained(node("small", cpu=1), node("large"), pod("p", cpu=2, **spec))
    assert named in found["notEvaluated"][0]
    assert [group["nodes"] for group in found["refusals"]] == [["small"]]


@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        ([pod("p", schedulingGates=[{"name": "quota"}])], "scheduling gates: quota"),
        ([pod("p", labels=GROUP)], "has 3 pods"),
        ([pod(name, gpus=4, labels=GROUP) for name in "pqr"], "needs 3 pods at once; 2 fit"),
    ],
)
def test_a_pod_that_fits_but_is_held_back_is_told_by_what(explained, pods, cause):
    found = explained(gpu_node("a"), *pods)
    assert (found["fitting"], found["node"]) == (1, None)
    assert cause in found["blocked"]


def test_a_what_if_explains_the_first_replica_that_does_not_fit(saved):
    manifests = saved(deployment("web", 4, gpus=3), pod("single"))
    text = invoke("explain", "-f", manifests, "--snapshot", saved(gpu_node("a"))).stdout
    assert "2 of 4 pods fit" in text
    assert "default/web-2 fits 0 of 1 nodes" in text
    assert "2 of 8 free, short by 1" in text
    assert "default/single fits 1 of 1 nodes" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ml/p"], "no pod 'ml/p'"),
        (["p", "-n", "ml"], "no pod 'ml/p'"),
        (["a/b/c/d"], "must be POD"),
        (["frob", "p"], "not a kind"),
        (["p", "-f", "x"], "either"),
    ],
)
def test_a_wrong_target_is_named(saved, words, message):
    with pytest.raises(InvalidInput, match=message):
        invoke("explain", *words, "--snapshot", saved(node("a"), pod("p")))


@pytest.mark.parametrize(
    ("rule", "notes"),
    [
        (
            {"ratio": {"east": 1, "wset": 1}},
            [f"wset, which no node has as its {ZONE}; nodes have east, west"],
        ),
        ({"ratio": {"a": 1}, "topologyKey": "z"}, ["a, which no node has as its z; no node has that label"]),
        ({"ratio": {"east": 1, "west": 1, "retired": 0}}, []),
    ],
)
def test_a_domain_of_a_ratio_that_no_node_has_is_named(explained, rule, notes):
    spread = annotations(spread=json.dumps({"topologyKey": ZONE, "labelSelector": {}} | rule))
    found = explained(node("a", zone="east"), node("b", zone="west"), pod("p", **spread))
    assert [note for note in found["notes"] if "ratio" in note] == [
        f"the spread ratio names {note}" for note in notes
    ]


def test_the_cause_of_a_wait_names_the_idle_gpus_that_are_held(saved):
    tenants = pod("some", gpus=4, node="a"), *replicas("serve", "b" * 8, gpus=1)
    old = with_metadata(pod("large", gpus=8), creationTimestamp="2020-01-01T00:00:00Z")
    new = with_metadata(pod("small", gpus=1, namespace="ml"), creationTimestamp="2021-01-01T00:00:00Z")
    cluster = saved(gpu_node("a"), gpu_node("b"), *tenants, old, new)

    causes = answer("explain", "-n", "ml", "--snapshot", cluster)["waiting"]

    assert [each["detail"].rpartition("; ")[2] for each in causes] == ["room on a is held for another job"]


def test_a_pod_that_is_too_large_for_every_node_is_told_of_the_largest(explained):
    found = explained(gpu_node("large"), shared_node("shared", 2), pod("p", gpus=16), flags=["--shared-gpus"])

    assert [each["fix"] for each in found["nearestMiss"]] == ["ask for at most 8, or add a larger node"]
