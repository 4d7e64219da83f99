"""Mangled input gets an answer or a clear refusal: never a fault, never a hang."""

import asyncio
import contextlib
import copy
import json
import random
from collections import Counter

import pytest
import yaml

from extender.cluster.state import Cluster
from extender.kube.snapshot import Snapshot
from extender.model.errors import InvalidInput
from extender.model.parsing.quantity import amount_of
from extender.model.policy import Policy, read_policy
from extender.model.selectors import selector_from_text
from tests.harness import builders
from tests.harness.builders import WEB, ZONE, capped, gpu_node, pod
from tests.harness.in_process.watching import WatchingExtender

NAMES = ["gpu-0", "gpu-1", "gpu-2"]
ODD_VALUES = [
    *(
        None,
        True,
        0,
        -1,
        2**31,
        -(2**31),
        2**63,
        1.5,
        1e308,
        [],
        {},
        [None],
        [[]],
        [{}],
        {"": ""},
        {"a": None},
    ),
    *(
        "",
        " ",
        "0",
        "-1",
        "1e999",
        "9" * 5000,
        "8Ei",
        "1n",
        "NaN",
        "\u0663",
        "\u00b2",
        "\0",
        "..",
        "*",
        "a/b",
    ),
    *("Gt", "Lt", "In", "NotIn", "Exists", "gpu-0", "{", "&a [*a]", "!!int x", "? [a]: b", "[" * 500),
]
OUR_ANNOTATIONS = {
    "kube-extender.io/gpu-models": "H100, A100",
    "kube-extender.io/min-gpu-memory": "40Gi",
    "kube-extender.io/min-compute-capability": "8.0",
    "kube-extender.io/gpu-policy": "spread",
}


def demanding_pod():
    affinity = builders.preferred_nodes(ZONE, "a")
    term = {"matchExpressions": [{"key": "nvidia.com/gpu.count", "operator": "Gt", "values": ["1"]}]}
    affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": [term]}
    return pod(
        "asking",
        gpus=1,
        labels=WEB,
        annotations=capped(WEB, 1)["annotations"] | OUR_ANNOTATIONS,
        priority=5,
        affinity=affinity,
        overhead={"cpu": "1"},
        initContainers=[builders.container(gpus=1) | {"restartPolicy": "Always"}],
        tolerations=[{"key": "gpu", "operator": "Exists"}],
        topologySpreadConstraints=[builders.spread_constraint(WEB, hard=hard) for hard in (True, False)],
    )


def some_nodes():
    return [gpu_node(name, zone="a", taints=[{"key": "gpu", "effect": "PreferNoSchedule"}]) for name in NAMES]


def mangled_text(chance, text):
    start = chance.randint(0, len(text))
    insert = chance.choice(("", str(chance.choice(ODD_VALUES)), chance.choice("\"'{}[](),:=!-.\n\t")))
    return text[:start] + insert + text[start + chance.choice((0, 1, 5)) :]


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def mangled(chance, document):
    document = copy.deepcopy(document)
    for _ in range(chance.randint(1, 3)):
        if not document:
            break
        parent, key = chance.choice(list(places_in(document)))
        if (how := chance.random()) < 0.15:
            del parent[key]
        elif how < 0.45 and isinstance(parent[key], str):
            parent[key] = mangled_text(chance, parent[key])
        else:
            parent[key] = copy.deepcopy(chance.choice(ODD_VALUES))
    return document


def valid_requests(api):
    nodes, asking = [api.put(node) for node in some_nodes()], api.put(demanding_pod())
    victim = api.put(pod("victim", gpus=8, node="gpu-0", labels=WEB))
    for verb in ("filter", "prioritize"):
        yield verb, {"Pod": asking, "NodeNames": NAMES}
        yield verb, {"Pod": asking, "Nodes": {"items": nodes[1:]}}
    yield (
        "preempt",
        {"Pod": asking, "NodeNameToVictims": {"gpu-0": {"Pods": [victim], "NumPDBViolations": 0}}},
    )
    by_uid = {"gpu-0": {"Pods": [{"UID": victim["metadata"]["uid"]}]}}
    yield "preempt", {"Pod": asking, "NodeNameToMetaVictims": by_uid}
    uid = asking["metadata"]["uid"]
    yield "bind", {"PodName": "asking", "PodNamespace": "default", "PodUID": uid, "Node": "gpu-1"}


@pytest.mark.parametrize(
    ("policy", "decides"),
    [({}, False), ({"recheckStockRules": True}, True), ({"enforcement": "shadow"}, False)],
)
def test_no_mangled_request_makes_a_verb_fail(policy, decides, caplog):
    chance, statuses = random.Random(str(policy)), Counter()
    extender = WatchingExtender(Policy.model_validate(policy), decides)
    requests = list(valid_requests(extender.api))

    async def fuzz():
        await extender.watch()
        for count in range(1500):
            verb, request = chance.choice(requests)
            body = json.dumps(mangled(chance, request))
            status, _ = await extender.post(
                verb, (body if count % 10 else mangled_text(chance, body)).encode()
            )
            statuses[status] += 1
            await extender.pass_time(0.1)  # what a request leaves behind must not kill a background loop

    asyncio.run(fuzz())

    # The app turns a fault into an ordinary reply, so only the log shows one.
    assert [record.exc_text for record in caplog.records if record.message == "a verb failed"][:1] == []
    assert statuses.keys() == {200, 400}


@pytest.mark.parametrize(
    ("parse", "valid"),
    [
        (lambda text: amount_of("cpu", text), "1.5e3"),
        (lambda text: amount_of("memory", text), "128Mi"),
        (selector_from_text, "pool=gpu,zone in (a,b),!spot"),
    ],
)
def test_mangled_text_is_read_or_refused(parse, valid):
    chance = random.Random(valid)
    parse(valid)
    for _ in range(2000):
        with contextlib.suppress(InvalidInput):
            parse(mangled_text(chance, mangled_text(chance, valid)))


DURATIONS = {
    "gangs": {"enabled": True, "evictIncompleteAfter": "never"},
    "queueing": {"holdAfter": "10m", "holdFor": "1h30m", "maxHeldPercent": 25},
    "eviction": {"dryRun": False, "minRunTime": "90s", "maxPodsPerMinute": 100},
}


@pytest.mark.parametrize(
    ("read", "valid"),
    [
        (read_policy, Policy().model_dump(mode="json", by_alias=True) | DURATIONS),
        (
            lambda path: Snapshot(path, Cluster()),
            {
                "kind": "List",
                "items": [some_nodes()[0], demanding_pod(), builders.disruption_budget("b", WEB)],
            },
        ),
    ],
    ids=["policy", "snapshot"],
)
def test_a_mangled_file_is_read_or_refused(read, valid, tmp_path):
    chance, path = random.Random(1), tmp_path / "file"
    path.write_text(as_yaml := yaml.safe_dump(valid))
    read(path)
    for count in range(600):
        text = json.dumps(mangled(chance, valid)) if count % 2 else mangled_text(chance, as_yaml)
        path.write_text(text, encoding="utf-8")
        with contextlib.suppress(InvalidInput):
            read(path)
