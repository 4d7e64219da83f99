"""Random clusters under random policies: plans are safe, repeatable and come to an end.

The checks read the plain objects, and share no code with the planner.
"""

import itertools
import random
from collections import Counter

import pytest

from extender.model.pod.footprint import PREFERRED, REQUIRED
from tests.harness import builders
from tests.harness.builders import GPU, HOSTNAME, NO_SCHEDULE, ZONE, app_budget, replica_of
from tests.harness.in_process.planner import InProcessPlanner
from tests.harness.rebalance_policies import policy_of
from tests.harness.share_builders import ALLOCATED, share_pod, shared_node

SEEDS = range(30)
MAX_ROUNDS = 25
CARDS, CARD_MIB = 2, 16384
PREFER_NO_SCHEDULE = [{"key": "spare", "effect": "PreferNoSchedule"}]
GPU_MEMORY = "nvidia.com/gpumem"


def random_node(dice, name, shared_gpus):
    options = {
        "cpu": dice.choice([8, 16, 16, 32]),
        "zone": dice.choice("xxyz"),
        "labels": {"disk": dice.choice(["ssd", "hdd"])},
        "taints": dice.choices([[], NO_SCHEDULE, PREFER_NO_SCHEDULE], [12, 1, 1])[0],
        "unschedulable": dice.random() < 0.05,
    }
    if shared_gpus and dice.random() < 0.5:
        return shared_node(name, CARDS, **options)
    return (builders.gpu_node if dice.random() < 0.7 else builders.node)(name, **options)


def random_demands(dice, app):
    def spread(key):
        skew, hard = dice.choice([1, 1, 2]), dice.random() < 0.5
        return builders.spread_constraint({"app": app}, key=key, max_skew=skew, hard=hard)

    avoided = {"matchLabels": {"app": dice.choice([app, "app0"])}}
    term = {"topologyKey": dice.choice([HOSTNAME, HOSTNAME, ZONE]), "labelSelector": avoided}
    return dice.choice(
        [
            {},
            {},
            {"topologySpreadConstraints": [spread(ZONE)]},
            {"topologySpreadConstraints": [spread(ZONE), spread(HOSTNAME)]},
            {"nodeSelector": {"disk": "ssd"}},
            {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}},
            {
                "affinity": builders.preferred_nodes("disk", "ssd"),
                "topologySpreadConstraints": [spread(ZONE)],
            },
        ]
    )


def random_cluster(dice):
    shared_gpus = dice.random() < 0.3
    nodes = [random_node(dice, f"n{n}", shared_gpus) for n in range(dice.randint(4, 7))]
    scoring = {"strategy": dice.choice(["LeastAllocated", "MostAllocated"])}
    planner = InProcessPlanner(
        *nodes, steered=dice.random() < 0.8, shared_gpus=shared_gpus, config={"scoring": scoring}
    )
    for app in (f"app{n}" for n in range(dice.randint(3, 5))):
        options = {"cpu": dice.choice([1, 1, 2, 3]), "priority": dice.choice([0, 0, 5])}
        options |= random_demands(dice, app)
        if shared_gpus and dice.random() < 0.5:
            build, options["mib"] = share_pod, dice.choice([4096, 6144, 8192])
        else:
            build, options["gpus"] = builders.pod, dice.choice([0, 0, 1, 1, 1, 2, 3])
        liking = [dice.random() ** 2 for _ in nodes]
        for n in range(dice.randint(1, 9)):
            start(planner, replica_of(build(f"{app}-{n}", **options), app), dice.choices(nodes, liking, k=3))
        if dice.random() < 0.2:
            planner.objects.append(app_budget(app, dice.randint(0, 2)))
    for n in range(dice.randint(0, 3)):
        shares = shared_gpus and dice.random() < 0.5
        options = {"cpu": dice.choice([1, 6]), "priority": dice.choice([0, 5, 5])}
        options |= {"mib": 14000} if shares else {"gpus": dice.choice([6, 8])}
        planner.objects.append((share_pod if shares else builders.pod)(f"waiting-{n}", **options))
    return planner


def start(planner, pod, nodes):
    """On the first of the nodes that has room, whatever its other rules say."""
    for node in nodes:
        pods = [*pods_on(planner, node), pod]
        if has_room(node, pods) and give_cards(node, pods):
            pod["spec"]["nodeName"] = node["metadata"]["name"]
            planner.objects.append(pod)
            return


def random_policy(dice):
    resources = dice.choice([["cpu"], ["cpu"], ["cpu", GPU], [GPU]])
    deviates = dice.random() < 0.3
    plugins = {
        "LowNodeUtilization": {
            "thresholds": dict.fromkeys(resources, 10 if deviates else dice.choice([20, 40])),
            "targetThresholds": dict.fromkeys(resources, 10 if deviates else dice.choice([40, 70])),
            "useDeviationThresholds": deviates,
        },
        "HighNodeUtilization": {"thresholds": {dice.choice(["cpu", GPU]): dice.choice([15, 30, 50])}},
        "RemoveDuplicates": {},
        "RemovePodsViolatingTopologySpreadConstraint": {"constraints": ["DoNotSchedule", "ScheduleAnyway"]},
        "DefragmentGPUs": {"freeNodes": dice.choice([0, 1, 3])},
        "RemovePodsViolatingNodeTaints": {"includePreferNoSchedule": dice.random() < 0.5},
        "RemovePodsViolatingInterPodAntiAffinity": {},
        "RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [REQUIRED, PREFERRED]},
    }
    chosen = dict(dice.sample(list(plugins.items()), dice.randint(2, 7)))
    return policy_of(chosen, maxNoOfPodsToEvictPerNode=dice.choice([None, None, None, 2]))


def asks(pod, resource):
    return int(pod["spec"]["containers"][0]["resources"]["requests"].get(resource, 0))


def shares_cards(node):
    return "annotations" in node["metadata"]


def pods_on(planner, node):
    name = node["metadata"]["name"]
    return [pod for pod in planner.named("Pod").values() if pod["spec"].get("nodeName") == name]


def has_room(node, pods):
    room = node["status"]["allocatable"]
    return all(sum(asks(pod, each) for pod in pods) <= int(room.get(each, 0)) for each in ("cpu", GPU))


def give_cards(node, pods):
    """To the pods that have none yet. False if there is no way to."""
    if not shares_cards(node):
        return not any(asks(pod, GPU_MEMORY) for pod in pods)
    cards, used, new = [f"{node['metadata']['name']}-{n}" for n in range(CARDS)], Counter(), []
    for pod in (pod for pod in pods if asks(pod, GPU)):
        marks, mib = pod["metadata"]["annotations"], asks(pod, GPU_MEMORY) or CARD_MIB
        if ALLOCATED in marks:
            used.update({card: mib for card in cards if f"{card}," in marks[ALLOCATED]})
        else:
            new.append((marks, mib, itertools.combinations(cards, asks(pod, GPU))))
    for choice in itertools.product(*(ways for *_, ways in new)):
        given = [(marks, mib, taken) for (marks, mib, _), taken in zip(new, choice, strict=True)]
        if all(
            used[card] + sum(mib for _, mib, taken in given if card in taken) <= CARD_MIB for card in cards
        ):
            for marks, mib, taken in given:
                marks[ALLOCATED] = "".join(f"{card},NVIDIA,{mib},0:" for card in taken) + ";"
            return True
    return False


def check_hard_rules(planner, pod, node):
    nodes, spec = planner.named("Node"), pod["spec"]
    labels = node["metadata"]["labels"]
    others = [
        each for each in planner.named("Pod").values() if each is not pod and each["spec"].get("nodeName")
    ]

    def domain(of, key):
        return nodes[of["spec"]["nodeName"]]["metadata"]["labels"][key]

    def selects(rule, other):
        return rule["labelSelector"]["matchLabels"].items() <= other["metadata"]["labels"].items()

    assert node["spec"]["taints"] != NO_SCHEDULE
    assert not node["spec"]["unschedulable"]
    assert spec.get("nodeSelector", {}).items() <= labels.items()
    for other in others:
        for wary, avoided in ((pod, other), (other, pod)):
            for term in wary["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, ()):
                key = term["topologyKey"]
                assert not selects(term, avoided) or domain(other, key) != labels[key]
    for constraint in spec.get("topologySpreadConstraints", ()):
        if constraint["whenUnsatisfiable"] == "DoNotSchedule":
            key = constraint["topologyKey"]
            counts = Counter(domain(other, key) for other in others if selects(constraint, other))
            fewest = min(counts[each["metadata"]["labels"][key]] for each in nodes.values())
            assert counts[labels[key]] + 1 - fewest <= constraint["maxSkew"]


def carry_out(planner, plan):
    nodes, pods = planner.named("Node"), planner.named("Pod")
    assert len({move.pod.name for move in plan.moves}) == len(plan.moves)
    for name, node in nodes.items():  # with no evicted pod gone yet
        assert has_room(node, pods_on(planner, node) + [pods[m.pod.name] for m in plan.moves if m.to == name])
    for batch in plan.batches:
        landings = [(move.pod.name, move.to) for move in batch.moves]
        if batch.beneficiary:
            landings.append((batch.beneficiary.placed.name, batch.beneficiary.placed.node))
        for name, to in landings:
            assert pods[name]["spec"].get("nodeName") != to
            check_hard_rules(planner, pods[name], nodes[to])
            pods[name]["spec"]["nodeName"] = to
            pods[name]["metadata"]["annotations"].pop(ALLOCATED, None)
    for node in nodes.values():
        assert has_room(node, pods_on(planner, node))
        assert give_cards(node, pods_on(planner, node))


def outline(plan):
    return [(move.pod.name, move.to, move.plugin, move.reason) for move in plan.moves], plan.notes


def settle(planner, policy):
    """The plugins that moved something."""
    plugins = Counter()
    for _ in range(MAX_ROUNDS):
        if not (plan := planner.plan(policy)).moves:
            return plugins
        carry_out(planner, plan)
        plugins.update(move.plugin for move in plan.moves)
    pytest.fail(f"still moving after {MAX_ROUNDS} rounds: {outline(plan)[0]}")


def try_seed(seed):
    dice = random.Random(seed)
    planner, policy = random_cluster(dice), random_policy(dice)
    first = outline(planner.plan(policy))
    dice.shuffle(planner.objects)
    assert outline(planner.plan(policy)) == first
    return settle(planner, policy)


def test_plans_are_safe_repeatable_and_come_to_an_end():
    moves = Counter()
    for seed in SEEDS:
        print("seed", seed)
        moves += try_seed(seed)
    assert len(moves) == 8, "every plugin must have had work"
