"""What happens at and beyond each limit, and to an object that cannot be taken in."""

import json
import random

import pytest

from extender.kube.informer import Informer
from extender.kube.kinds import BUDGETS, NODES, PODS
from extender.model.parsing import limits
from extender.model.parsing.quantity import MAX_AMOUNT, amount_of
from extender.placement import rules
from extender.placement.preemption.victims import budget_breakers
from extender.telemetry.metrics import Metrics
from tests.harness.builders import WEB, capped, container, gpu_node, node, pod, with_uid
from tests.harness.in_process.cli import answer
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.in_process.extender import InProcessExtender
from tests.harness.share_builders import share_pod, shared_node
from tests.integration.extremes import objects


def card_ids(raw, size, dice):
    raw["metadata"]["annotations"]["nvidia.com/nouse-gpuuuid"] = ",".join(["x"] * size)


def pod_requirements(raw, size, dice):
    term = {"topologyKey": "k", "labelSelector": {"matchLabels": {f"k{n}": "v" for n in range(size)}}}
    raw["spec"]["affinity"] = {"podAntiAffinity": {objects.REQUIRED: [term]}}


def containers(raw, size, dice):
    raw["spec"]["containers"] += [{"name": f"c{n}"} for n in range(size)]


# A way to grow, its limit, and how many of those the plain pod has already.
LIMITS = [
    (objects.labels, limits.POD_LABELS, 1),
    (objects.host_ports, limits.HOST_PORTS, 0),
    (objects.preferred_anti_affinity, limits.AFFINITY_TERMS, 0),
    (pod_requirements, limits.POD_REQUIREMENTS, 0),
    (containers, limits.CONTAINERS, 1),
    (objects.share_containers, limits.GPU_CONTAINERS, 1),
    (objects.resources, limits.RESOURCES, 3),
    (objects.gpu_resources, limits.GPU_RESOURCES, 1),
    (objects.claims, limits.CLAIMS, 0),
    (objects.tolerations, limits.TOLERATIONS, 0),
    (objects.spread_constraints, limits.SPREAD_CONSTRAINTS, 0),
    (objects.node_affinity_keys, limits.NODE_REQUIREMENTS, 0),
    (objects.node_comparisons, limits.NODE_COMPARISONS, 0),
    (objects.node_affinity_values, limits.SELECTOR_VALUES, 0),
    (card_ids, limits.CARD_NAMES, 0),
]


def watch(cluster, kind):
    return Informer(None, kind, cluster, Metrics(), 30)


def too_large(**options):
    return with_uid(objects.grown("Pod", objects.preferred_anti_affinity, 129, **options))


@pytest.mark.parametrize(("grow", "limit", "already"), LIMITS, ids=lambda each: getattr(each, "__name__", ""))
def test_a_pod_at_a_limit_is_filtered_and_one_beyond_it_is_told(grow, limit, already):
    extender = InProcessExtender(gpu_node("a"))
    at, beyond = (objects.grown("Pod", grow, limit.most - already + more) for more in (0, 1))

    assert "limit" not in extender.filter(at).unresolvable.get("a", "")
    expected = f"it has {limit.most + 1:,} {limit.what}; the limit is {limit.most:,}"
    assert extender.filter(beyond).unresolvable == {"a": f"kube-extender cannot take the pod: {expected}"}


def test_nobody_is_preempted_or_bound_for_a_pod_beyond_a_limit():
    odd = too_large(priority=9, gpus=8)
    extender = InProcessExtender(gpu_node("a"), pod("low", gpus=8, node="a"))
    extender.add(odd, watched=False)

    assert extender.preempt(odd, {"a": ["low"]}) == {}
    assert "cannot take the pod" in extender.bind("odd", "a")


@pytest.mark.parametrize("enforcement", ["shadow", "passThrough"])
def test_the_off_switch_lets_it_pass_unless_it_would_reach_a_shared_node_without_cards(enforcement):
    extender = InProcessExtender(gpu_node("a"), policy={"enforcement": enforcement})
    extender.add(too_large(), watched=False)
    assert extender.filter(too_large()).passed == ["a"]
    assert extender.bind("odd", "a") == ""

    placer = InProcessEngine(shared_node("a"))
    refusal = placer.engine.refusal_on(
        placer.read(too_large()).without_annotations(), "a", rules.INDISPENSABLE
    )
    assert "the limit is 128" in refusal.reason


@pytest.mark.parametrize(
    ("text", "amount"),
    [("1e999", MAX_AMOUNT), ("9" * 5000, MAX_AMOUNT), ("8Ei", MAX_AMOUNT), ("1e-999", 1), ("0e999", 0)],
    ids=lambda each: str(each)[:8],
)
def test_any_quantity_that_the_api_server_takes_is_read(text, amount):
    assert amount_of("memory", text) == amount


def test_requests_beyond_64_bits_fill_their_node_and_leave_nothing_behind():
    huge = [container(f"c{n}", memory="8Ei") for n in range(2100)]
    crowd = [pod(f"p{n}", node="b", memory="8Ei") for n in range(2100)]
    placer = InProcessEngine(node("a"), node("b"), node("c"), pod("odd", node="a", containers=huge), *crowd)

    assert placer.best(pod("new")) == {"c"}
    for each in ("odd", *(f"p{n}" for n in range(2100))):
        placer.cluster.remove_pod(each)
    assert not placer.cluster.assumed.requested("memory").any()


def test_a_node_label_beyond_64_bits_is_a_large_card():
    odd = gpu_node("odd", labels={"nvidia.com/gpu.memory": "9" * 18 + "Ti"})
    assert InProcessExtender(odd, gpu_node("small", card="T4")).winner(pod("new", gpus=1)) == "small"


@pytest.mark.parametrize("odd", [too_large(node="a"), with_uid(pod("odd", node="a", cpu="lots"))])
def test_a_pod_that_is_set_aside_closes_its_node_to_whatever_we_would_have_to_count(odd, caplog):
    placer = InProcessEngine(shared_node("a"), shared_node("b"))
    placer.engine.offline = False
    pods = watch(placer.cluster, PODS)
    pods.put(odd)
    pods.put(odd)

    assert [each.object for each in caplog.records] == ["default/odd"]
    assert pods.set_aside == {"odd"}
    assert placer.outcome(pod("plain")) == "fits"  # kube-scheduler has counted the pod for this one
    for counting in (share_pod("part", 1000), pod("web", **capped(WEB, 5))):
        assert (placer.outcome(counting), placer.outcome(counting, "b")) == ("never", "fits")
    assert placer.best(pod("plain")) == {"b"}

    pods.put(with_uid(pod("odd", node="a")))

    assert (pods.set_aside, placer.outcome(share_pod("part", 1000))) == (set(), "fits")


def test_a_node_that_is_set_aside_is_refused_and_keeps_its_pods_in_their_zone():
    extender = InProcessExtender(node("a", zone="z"), node("b", zone="y"), pod("web", node="odd", labels=WEB))
    watch(extender.cluster, NODES).put(objects.grown("Node", objects.node_taints, 257) | {"status": {}})
    extender.add(node("near", zone="a"))
    rule = {"topologyKey": objects.ZONE, "maxPerDomain": 1, "labelSelector": {"matchLabels": WEB}}
    new = pod("new", labels=WEB, annotations={objects.OURS + "spread": json.dumps(rule)})

    result = extender.filter(new, ["odd", "near", "a"])

    assert (result.passed, list(result.resolvable)) == (["a"], ["near"])
    assert "cannot read the node" in result.unresolvable["odd"]


def test_a_budget_that_is_set_aside_protects_its_own_namespace_alone():
    cluster = InProcessEngine(
        node("a"), pod("near", node="a"), pod("far", node="a", namespace="other")
    ).cluster
    budget = objects.grown("PodDisruptionBudget", objects.budget_requirements, 513)
    watch(cluster, BUDGETS).put(budget | {"status": {"disruptionsAllowed": 9}})

    assert [each.name for each in budget_breakers(cluster, list(cluster.pods.values()))] == ["near"]


def test_a_snapshot_with_a_pod_beyond_a_limit_opens_and_explains_it(tmp_path):
    path, running = tmp_path / "cluster.json", too_large(node="a", name="running")
    path.write_text(json.dumps([gpu_node("a"), gpu_node("b"), running, too_large(), pod("plain")]))

    assert answer("explain", "default/plain", "--snapshot", path)["pods"][0]["node"] == "b"
    (refusal,) = answer("explain", "default/odd", "--snapshot", path)["pods"][0]["refusals"]
    assert "the limit is 128" in refusal["reason"]


def test_aliases_cannot_make_a_spread_annotation_larger_than_its_limit():
    odd = pod("odd")
    objects.spread_aliases(odd, 1000, random.Random(0))
    assert "aliases expand to more than 10,000" in InProcessExtender(node("a")).filter(odd).unresolvable["a"]


def test_a_reason_that_quotes_the_pod_is_cut_short():
    models = ",".join(f"model-{n}-{'x' * 50}" for n in range(64))
    odd = pod("odd", gpus=1, annotations={objects.OURS + "gpu-models": models})
    assert len(InProcessExtender(gpu_node("a")).filter(odd).unresolvable["a"]) == 1024
