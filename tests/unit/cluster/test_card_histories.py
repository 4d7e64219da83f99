"""Running totals and remembered answers against a rebuild from scratch, over random histories."""

import json
import random
from collections import Counter

import pytest

from tests.harness.builders import pod
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.share_builders import REGISTER, card, share, shared_node

NODES = ["a", "b", "c", "d", "e"]


def random_node(dice, name):
    cards = [
        card(f"{name}-{i}", index=dice.randrange(4), numa=i % 2, count=3, health=dice.random() > 0.1)
        for i in range(dice.randint(1, 5))
    ]
    return shared_node(name, cards)


def random_pod(dice, name):
    def one(**fields):
        memory = dice.choice([{"mib": 4000}, {"mib": 9000}, {"percent": 25}, {}])
        return share(
            gpus=dice.choice([1, 1, 2]), cores=dice.choice([None, None, 40, 100]), **memory, **fields
        )

    inits = dice.choice([[], [], [], [one()], [one(restartPolicy="Always")]])
    marks = dice.choice([{}, {}, {"nvidia.com/numa-bind": "true"}, {"nvidia.com/nouse-gpuuuid": "a-0,b-1"}])
    apps = [one() for _ in range(dice.choice([1, 1, 2]))]
    return pod(name, initContainers=inits, containers=apps, annotations=marks)


def use_by_card(placer):
    cluster = placer.cluster
    return {
        uuid: cluster.assumed.card_use[:, slot, position].tolist()
        for slot, positions in cluster.nodes.cards.positions.items()
        for uuid, position in positions.items()
    }


def overfull(use, nodes):
    return [
        each["id"]
        for node in nodes
        for each in json.loads(node["metadata"]["annotations"][REGISTER])
        for used, limit in zip(use[each["id"]], ("devmem", "devcore", "count"), strict=True)
        if used > each[limit]
    ]


@pytest.mark.parametrize("seed", range(4))
def test_accounting_and_answers_equal_a_rebuild_and_filter_agrees_with_card_choice(seed):
    dice, placer, nodes, pods, outcomes = random.Random(seed), InProcessEngine(), {}, {}, Counter()
    probes = [random_pod(dice, "probe") for _ in range(4)]
    for step in range(60):
        name, roll = dice.choice(NODES), dice.random()
        if name not in nodes or roll < 0.08:
            nodes[name] = random_node(dice, name)
            placer.add(nodes[name])
        elif roll < 0.12:
            placer.cluster.remove_node(nodes.pop(name)["metadata"]["name"])
        elif roll < 0.3 and pods:
            placer.cluster.remove_pod(pods.pop(dice.choice(list(pods)))["metadata"]["name"])
        elif placer.outcome(new := random_pod(dice, f"pod-{step}"), name) == "fits":
            placer.engine.expect(placer.read(new), dice.choice(list(nodes)))
            pods[f"pod-{step}"] = placer.start(new, name)

        rebuilt = InProcessEngine(*pods.values(), *nodes.values())
        use = use_by_card(placer)
        assert use == use_by_card(rebuilt)
        assert not overfull(use, nodes.values())
        for probe in probes:
            for name in nodes:
                refusal = placer.refusal(probe, name)
                assert placer.outcome(probe, name) == rebuilt.outcome(probe, name)
                if refusal is None or "cards" in refusal.reason:
                    assert bool(placer.device_list(probe, name)) == (refusal is None)
                outcomes[refusal and refusal.resolvable] += 1
    assert outcomes.keys() == {None, True, False}
