import pytest

from tests.harness.builders import (
    WEB,
    ZONE,
    annotations,
    gpu_node,
    node,
    pod,
    preferred_nodes,
    spread_constraint,
)
from tests.harness.in_process.extender import OBJECTS, InProcessExtender

SOFT_TAINT = [{"key": "spare", "effect": "PreferNoSchedule"}]
CARDS = [
    gpu_node("a100"),
    gpu_node("a10", card="A10"),
    gpu_node("t4", card="T4"),
    pod("t", gpus=4, node="a100"),
]
SOFT_CAP = f"{{topologyKey: {ZONE}, maxPerDomain: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {{}}}}"


def pair(used=4, **options):
    return [
        gpu_node("idle", zone="a"),
        gpu_node("used", zone="b", **options),
        pod("t", gpus=used, node="used", labels=WEB),
    ]


def one_gpu(name="p", **options):
    return pod(name, gpus=1, labels=WEB, **options)


SCENARIOS = {
    "packs": (pair(), one_gpu(), "used"),
    "never onto a full node": (pair(8), one_gpu(), "idle"),
    "spreads when asked": (pair(), one_gpu(**annotations(gpu_policy="spread")), "idle"),
    "the smallest card that serves": (CARDS, one_gpu(**annotations(min_gpu_memory="16Gi")), "a10"),
    "models in the order given": (CARDS, one_gpu(**annotations(gpu_models="A10, T4, A100")), "a10"),
    "preferred affinity": (pair(), one_gpu(affinity=preferred_nodes(ZONE, "a", weight=1)), "idle"),
    "soft spread": (pair(), one_gpu(topologySpreadConstraints=[spread_constraint(WEB, hard=False)]), "idle"),
    "a soft cap": (pair(), one_gpu(**annotations(spread=SOFT_CAP)), "idle"),
    "PreferNoSchedule": (pair(taints=SOFT_TAINT), one_gpu(), "idle"),
    "PreferNoSchedule tolerated": (
        pair(taints=SOFT_TAINT),
        one_gpu(tolerations=[{"operator": "Exists"}]),
        "used",
    ),
    "CPU pods avoid GPU nodes": (
        [gpu_node("gpu"), node("cpu"), pod("t", cpu=24, node="cpu")],
        pod("p"),
        "cpu",
    ),
    "CPU pods go where no GPU is left to strand": (pair(8), pod("p", cpu=16), "used"),
    "CPU work spreads": ([node("busy"), node("calm"), pod("t", cpu=8, node="busy")], pod("p"), "calm"),
}


@pytest.mark.parametrize(("objects", "new", "winner"), SCENARIOS.values(), ids=SCENARIOS)
def test_the_winner_in_either_order(given, objects, new, winner):
    assert given(*objects).winner(new) == winner
    assert given(*reversed(objects)).winner(new) == winner


def test_one_of_many_equal_nodes_gets_ten(given):
    scores = given(*(gpu_node(f"n{n}") for n in range(20))).scores(one_gpu())
    assert sorted(scores.values()) == [9] * 19 + [10]


def test_the_levels_below_ten_go_to_the_runners_up(given):
    nodes = [gpu_node(f"n{used}", gpus=16) for used in range(1, 14)]
    tenants = [pod(f"t{used}-{n}", gpus=1, node=f"n{used}") for used in range(1, 14) for n in range(used)]
    assert list(given(*nodes, *tenants).scores(one_gpu()).values()) == [0, 0, 0, *range(1, 11)]


def near_web(kind, **fields):
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": WEB}, **fields}
    preferred = [{"weight": 1, "podAffinityTerm": term}]
    return one_gpu(affinity={kind: {"preferredDuringSchedulingIgnoredDuringExecution": preferred}})


def test_a_preferred_pod_anti_affinity_beats_packing(given):
    assert given(*pair()).winner(near_web("podAntiAffinity")) == "idle"


@pytest.mark.parametrize("kind", ["podAffinity", "podAntiAffinity"])
def test_a_preference_that_we_cannot_evaluate_leaves_all_scores_equal(given, kind):
    needs_namespaces = near_web(kind, namespaceSelector={"matchLabels": {"team": "ml"}})
    assert len(set(given(*pair()).scores(needs_namespaces).values())) == 1
    blind = InProcessExtender(*CARDS, form=OBJECTS, no_cluster=True)
    assert len(set(blind.scores(near_web(kind)).values())) == 1
    assert len(set(blind.scores(one_gpu()).values())) > 1


def test_an_expected_pod_moves_scores_refuses_nobody_and_expires(given):
    extender = given(*pair(7), offline=True)

    assert extender.winner(one_gpu("first")) == "used"
    assert extender.winner(one_gpu("first")) == "used"
    assert extender.filter(one_gpu("second")).passed == ["idle", "used"]
    assert extender.winner(one_gpu("second")) == "idle"
    extender.now += 60
    assert extender.winner(one_gpu("third")) == "used"


def test_a_pod_is_also_expected_on_the_only_node_left_by_filter(given):
    extender = given(gpu_node("a"), gpu_node("b"))
    extender.filter(one_gpu("first"), ["b"])
    assert extender.winner(one_gpu("second")) == "b"


def test_a_large_reply_lists_only_the_best_hundred(given):
    nodes = [gpu_node(f"n{n}") for n in range(300)]
    scores = given(*nodes, pod("t", gpus=1, node="n250")).scores(one_gpu())
    assert (len(scores), scores["n250"]) == (100, 10)
    assert sorted(scores.values()) == [9] * 99 + [10]
