"""On random clusters with gangs and every kind of hold, all who answer "does it fit?" give one answer."""

import asyncio
import random

import pytest

from extender.cluster.state import Cluster
from extender.inspection.explanation import explain
from extender.inspection.pending import Pending
from extender.kube.snapshot import load_objects
from extender.model.node_annotations.reservations import ARRIVALS, RESERVATIONS, await_replacement, reserve
from extender.model.parsing.objects import objects_in
from extender.model.pod.info import read_pod_info
from extender.model.pod.record import read_pod
from extender.model.policy import Policy
from extender.placement import profiles
from extender.placement.cycle import Cycle
from extender.placement.engine import Engine
from extender.placement.survey.gpu_map import Appetite, map_gpus
from extender.rebalance.planning.destinations import Destinations
from extender.rebalance.planning.draft import Draft
from extender.rebalance.state.census import Census
from extender.scheduler.offline import schedule_offline
from tests.harness.builders import HOSTNAME, capped, gpu_node, owned, pod
from tests.harness.in_process.watching import WatchingExtender

NODES = ["a", "b", "c"]
CARDS = 4
WEB = {"app": "web"}
FOR_EVER = 2**32
ASKED_PRIORITY = 5
SEEDS = range(25)


def in_gang(name, size):
    return {
        "kueue.x-k8s.io/pod-group-name": name,
        "kueue.x-k8s.io/pod-group-total-count": str(size),
    }


class RandomCluster:
    """It keeps books of its own, which share nothing with the product's."""

    def __init__(self, seed, policy):
        self.dice, self.policy = random.Random(seed), policy
        self.extender = WatchingExtender(policy)
        self.api = self.extender.api
        self.claims = []  # (kind, node, cards, priority, whether it is a web pod)

    async def fill(self):
        for name in NODES:
            self.api.put(gpu_node(name, gpus=CARDS))
        kinds = ["bound", "gang", "gang", "nominated", "reserved", "arrival", "assumed", "expected"]
        for number, kind in enumerate(kinds):
            await self._promise(kind, f"{kind}-{number}", self.dice.choice(NODES))
        return self

    async def _promise(self, kind, name, node):
        cards, priority = self.dice.choice((1, 1, 2)), self.dice.choice((0, ASKED_PRIORITY, 9))
        if self.taken(node, lambda *_: True) + cards > CARDS:
            return
        labels = in_gang("running", 2) if kind == "gang" else self.dice.choice(({}, WEB))
        made = pod(name, gpus=cards, priority=priority, labels=labels)
        if kind in ("bound", "gang"):
            made["spec"]["nodeName"] = node
        if kind == "nominated":
            made["status"] = {"nominatedNodeName": node}
        if kind == "arrival":  # its pod has been evicted and is gone, and its labels with it
            made, labels = read_pod(owned(made, "moved")), {}
            self._annotate(node, ARRIVALS, await_replacement(made, [], FOR_EVER))
        else:
            made = self.api.put(made)
        if kind == "reserved":
            self._annotate(node, RESERVATIONS, reserve(read_pod(made), FOR_EVER))
        if kind == "assumed":
            self.unwatched = made, node
        self.expected = (made, node) if kind == "expected" else None
        self.claims.append((kind, node, cards, priority, labels == WEB))

    def _annotate(self, name, records, record):
        node = self.api.objects["Node"][name]
        marks = node["metadata"].get("annotations", {}) | records.as_annotation((record,))
        self.api.put(node | {"metadata": node["metadata"] | {"annotations": marks}})

    async def ask(self, made):
        """Adds the pod, and then the holds that only a running extender has."""
        asked = self.api.put(made)
        await self.extender.watch()
        if any(kind == "assumed" for kind, *_ in self.claims):
            waiting, node = self.unwatched
            self.extender.cluster.hold(read_pod(waiting), node)
            self.api.put(waiting | {"spec": waiting["spec"] | {"nodeName": node}})
        if self.expected:
            self.extender.cluster.expect(read_pod(self.expected[0]), self.expected[1])
        return asked

    def taken(self, node, counts):
        return sum(cards for kind, on, cards, rank, _ in self.claims if on == node and counts(kind, rank))

    def fits(self, node, cards, is_capped, counts):
        webs = any(web and on == node and counts(kind, rank) for kind, on, _, rank, web in self.claims)
        return self.taken(node, counts) + cards <= CARDS and not (is_capped and webs)

    def saved(self):
        """As the tools load it."""
        cluster = Cluster()
        cluster.pending, census = [Pending()], Census(cluster)
        objects = [each for kind in self.api.objects.values() for each in kind.values()]
        load_objects(cluster, objects_in(objects), census.witness)
        return Engine(cluster, self.policy, offline=True), census


def against(priority, *promises):
    """Whether a claim counts against a pod of this priority, for a scheduler that knows of these promises."""
    return lambda kind, rank: kind in ("bound", "gang", "assumed") or (kind in promises and rank >= priority)


OURS = against(ASKED_PRIORITY, "nominated", "reserved", "arrival")
STOCK = against(ASKED_PRIORITY, "nominated")


def stock_passes(engine, pod_info, node):
    cycle, cluster = Cycle(engine, profiles.STOCK.filters), engine.cluster
    ahead = cluster.holds.nominated_against(pod_info.pod)
    return bool(
        cycle.filter(pod_info.without_annotations(), ahead, cluster.nodes.slots_of([node])).passing[0]
    )


def planner_passes(census, policy, uid, node, ours):
    draft = Draft(census.survey(), policy, ())
    destinations = Destinations(draft.engine, profiles.OurSchedulers(("default-scheduler",) if ours else ()))
    slots = draft.cluster.nodes.slots_of([node])
    return bool(destinations.filter(census.residents[uid], slots).passing[0])


async def answers(seed, policy, node):
    made = await RandomCluster(seed, policy).fill()
    cards, is_capped = made.dice.choice((1, 2, 3)), made.dice.random() < 0.4
    options = capped(WEB, 1) if is_capped else {}
    spec = {"priority": ASKED_PRIORITY, "preemptionPolicy": "Never", "nodeSelector": {HOSTNAME: node}}
    asked = await made.ask(pod("asked", gpus=cards, **spec, **options))
    (engine, census), uid = made.saved(), asked["metadata"]["uid"]
    pod_info = read_pod_info(asked, policy)
    stock = stock_passes(engine, pod_info, node)
    filtered = (await made.extender.offer("filter", asked, [node]))["NodeNames"] == [node]

    # The planner leaves every nominee its room, whatever its priority.
    def or_nominated(counts):
        return lambda kind, rank: kind == "nominated" or counts(kind, rank)

    for ours, counts in ((True, OURS), (False, STOCK)):
        expected = made.fits(node, cards, is_capped and ours, or_nominated(counts))
        assert planner_passes(census, policy, uid, node, ours) == expected
    assert stock == made.fits(node, cards, False, STOCK)
    fits = made.fits(node, cards, is_capped, OURS)
    assert explain(engine, [pod_info], 1).node == (node if fits else None)
    assert schedule_offline(engine, [asked])[0].node == (node if fits else None)
    assert (stock and filtered) == (fits if policy.enforcement == "active" else stock)
    assert filtered == (not await made.extender.bind(asked, node))
    return stock, fits


POLICIES = [
    Policy.model_validate({"enforcement": enforcement, "recheckStockRules": recheck})
    for enforcement in ("active", "shadow", "passThrough")
    for recheck in (False, True)
]
each_policy = pytest.mark.parametrize(
    "policy", POLICIES, ids=lambda p: f"{p.enforcement}-{p.recheck_stock_rules}"
)


@each_policy
def test_the_verbs_the_tools_and_the_planner_agree_on_where_a_pod_fits(policy):
    seen = {asyncio.run(answers(seed, policy, node)) for seed in SEEDS for node in NODES}

    assert seen == {(True, True), (True, False), (False, False)}


async def free_and_largest(seed, policy):
    made = await RandomCluster(seed, policy).fill()
    await made.ask(pod("bystander"))
    (model,) = map_gpus(made.saved()[0], Appetite(100, 1))
    counts = against(0, "nominated", "reserved", "arrival")
    for node in model.nodes:
        assert node.free == CARDS - made.taken(node.name, counts)
        for cards in (node.free, node.free + 1):
            probe = pod("probe", gpus=cards, nodeSelector={HOSTNAME: node.name})
            assert bool(schedule_offline(made.saved()[0], [probe])[0].node) == (cards == node.free)
    return sum(node.stranded for node in model.nodes)


@pytest.mark.parametrize("policy", POLICIES[::2], ids=lambda policy: policy.enforcement)
def test_top_shows_as_free_what_the_largest_pod_would_get(policy):
    assert sum(asyncio.run(free_and_largest(seed, policy)) for seed in SEEDS) > 0


async def gang_outcome(seed, policy):
    made = await RandomCluster(seed, policy).fill()
    size, gated = made.dice.choice((2, 3, 5)), made.dice.random() < 0.2
    spec = {"priority": ASKED_PRIORITY, "preemptionPolicy": "Never", "labels": in_gang("new", size)}
    members = [made.api.put(pod(f"new-{n}", gpus=1, **spec)) for n in range(size - 1)]
    members.append(await made.ask(pod("last", gpus=1, **spec, schedulingGates=[{"name": "quota"}] * gated)))
    starts = not gated and sum(CARDS - made.taken(node, OURS) for node in NODES) >= size
    engine = made.saved()[0]

    explained = explain(engine, [read_pod_info(each, policy) for each in members], 1)
    placed = [each.node for each in schedule_offline(engine, members)]
    assert explained.replicas_fitting == sum(map(bool, placed)) == (size if starts else 0)
    for member, node in zip(members, placed, strict=True) if starts else ():
        assert not await made.extender.bind(member, node)
    return starts


@each_policy
def test_a_gang_starts_whole_or_not_at_all_and_bind_takes_every_member(policy):
    assert {asyncio.run(gang_outcome(seed, policy)) for seed in SEEDS} == {True, False}


async def preemption_outcome(seed, policy, node):
    made = await RandomCluster(seed, policy).fill()
    spec = {"priority": ASKED_PRIORITY, "nodeSelector": {HOSTNAME: node}}
    asked = await made.ask(pod("asked", gpus=made.dice.choice((2, 3)), **spec))
    engine = made.saved()[0]
    explained = explain(engine, [read_pod_info(asked, policy)], 1)
    (outcome,) = schedule_offline(engine, [asked])
    assert explained.victims == [each.full_name for each in outcome.victims]
    if not outcome.victims:
        return False
    await made.extender.watch()
    offered = {node: {"Pods": [{"UID": each.uid} for each in outcome.victims]}}
    _, reply = await made.extender.post("preempt", {"Pod": asked, "NodeNameToMetaVictims": offered})
    kept = reply["NodeNameToMetaVictims"][node]["Pods"]
    assert {each["UID"] for each in kept} == {each.uid for each in outcome.victims}
    for victim in outcome.victims:
        made.api.delete("Pod", victim.name)
    await made.extender.watch()
    assert not await made.extender.bind(asked, node)
    return True


@each_policy
def test_preempt_keeps_the_victims_that_schedule_and_explain_name_and_bind_then_succeeds(policy):
    assert {asyncio.run(preemption_outcome(seed, policy, node)) for seed in SEEDS for node in NODES} == {
        True,
        False,
    }
