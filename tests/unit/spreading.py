"""Pods with spread rules, on a cluster whose nodes a, b and c are each a zone."""

import json
from collections import Counter

from tests.harness.builders import WEB, ZONE, annotations, node, pod

HARD = {"whenUnsatisfiable": "DoNotSchedule"}
SOFT = {"whenUnsatisfiable": "ScheduleAnyway"}


def rule(**fields):
    return {"topologyKey": ZONE, "labelSelector": {"matchLabels": WEB}, **fields}


def ruled(*rules, name="new", labels=WEB, **options):
    return pod(name, labels=labels, **annotations(spread=json.dumps(rules)), **options)


def zones():
    return [node(name, zone=name) for name in "abc"]


def peers(*counts, prefix="web", labels=WEB, **options):
    """So many on a, b and c, named web-a0 and so on."""
    return [
        pod(f"{prefix}-{name}{n}", node=name, labels=labels, **options)
        for name, count in zip("abc", counts, strict=False)
        for n in range(count)
    ]


def burst(extender, count, *rules, **options):
    """Pods per node. None is ever bound, so only the expected pods tell one request from the next."""
    return Counter(extender.winner(ruled(*rules, name=f"new-{n}", **options)) for n in range(count))
