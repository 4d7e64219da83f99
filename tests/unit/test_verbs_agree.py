"""On random clusters with reservations and shared cards, no verb promises what another refuses."""

import asyncio
import random

import pytest

from extender.model.node_annotations.reservations import RESERVATIONS, reserve
from extender.model.pod.record import read_pod
from extender.model.policy import Policy
from tests.harness.builders import capped, gpu_node, pod
from tests.harness.in_process.watching import WatchingExtender
from tests.harness.share_builders import share_pod, shared_node, tenant

WEB = {"app": "web"}
NAMES = ["whole", "shared", "other"]


def some_pod(dice, name, **options):
    options |= dice.choice(({}, {"labels": WEB}, capped(WEB, 1)))
    return dice.choice((pod(name, gpus=dice.choice((0, 1, 2)), **options), share_pod(name, 9000, **options)))


async def some_cluster(seed, policy):
    """The same for the same seed, and the pod to ask about."""
    dice, rig = random.Random(seed), WatchingExtender(policy, shared_gpus=True)
    nodes = [gpu_node("whole", gpus=2), shared_node("shared", 2), shared_node("other")]
    for each in nodes:
        rig.api.put(each)
    for number, card in enumerate(dice.sample(["shared-0", "shared-1", "other-0"], 2)):
        rig.api.put(tenant(f"tenant-{number}", card, 9000, priority=dice.choice((0, 9)), labels=WEB))
    rig.api.put(pod("running", node="whole", gpus=1, labels=dice.choice(({}, WEB))))
    owner, reserved = rig.api.put(some_pod(dice, "owner", priority=dice.choice((0, 9)))), dice.choice(nodes)
    await rig.watch()
    placed = rig.service.engine.placed_on(rig.service.read_pod(owner), reserved["metadata"]["name"])
    marks = reserved["metadata"].get("annotations", {}) | RESERVATIONS.as_annotation(
        (reserve(placed, 2**32),)
    )
    rig.api.put(reserved | {"metadata": reserved["metadata"] | {"annotations": marks}})
    asked = rig.api.put(some_pod(dice, "asked", priority=5))
    await rig.watch()
    return rig, asked


async def passes(rig, asked, node):
    return (await rig.offer("filter", asked, [node]))["NodeNames"] == [node]


async def filter_and_bind(seed, policy, node):
    rig, asked = await some_cluster(seed, policy)
    return await passes(rig, asked, node), not await rig.bind(asked, node)


async def passes_after_preemption(seed, policy, node):
    """None if preempt drops the node."""
    rig, asked = await some_cluster(seed, policy)
    pods = {each.uid: each for each in map(read_pod, rig.api.objects["Pod"].values())}
    lower = [{"UID": each.uid} for each in pods.values() if each.node == node and each.priority < 5]
    _, reply = await rig.post("preempt", {"Pod": asked, "NodeNameToMetaVictims": {node: {"Pods": lower[:1]}}})
    if not (kept := reply["NodeNameToMetaVictims"].get(node)):
        return None
    for victim in kept["Pods"]:
        rig.api.delete("Pod", pods[victim["UID"]].name)
    await rig.watch()
    return await passes(rig, asked, node)


@pytest.mark.parametrize("recheck", [False, True])
@pytest.mark.parametrize("enforcement", ["active", "shadow", "passThrough"])
def test_bind_takes_what_filter_passed_and_preempt_frees_only_what_filter_will_pass(enforcement, recheck):
    policy = Policy.model_validate({"enforcement": enforcement, "recheckStockRules": recheck})
    cases = [(seed, policy, node) for seed in range(20) for node in NAMES]

    assert {asyncio.run(filter_and_bind(*case)) for case in cases} == {(True, True), (False, False)}
    assert {asyncio.run(passes_after_preemption(*case)) for case in cases} == {True, None}
