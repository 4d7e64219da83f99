"""Spread rules for live pods, and where the pods ended up. A node is named for its domain: `a-0`."""

import json
from collections import Counter

import pytest

from tests.harness.builders import ZONE, annotations
from tests.harness.waiting import wait_until

in_either_mode = pytest.mark.parametrize("cluster", ["advise", "decide"], indirect=True)


def spread(key=ZONE, **fields):
    return annotations(spread=json.dumps({"topologyKey": key, **fields}))


def per_domain(placements):
    return Counter(node.rpartition("-")[0] for node in placements.values() if node)


def wait_failure_event(api, name, containing):
    def messages():
        events = api.list("Event", fieldSelector=f"involvedObject.name={name},reason=FailedScheduling")
        return [event["message"] for event in events]

    wait_until(
        lambda: any(containing in message for message in messages()),
        lambda: f"an event on {name} with {containing!r}: {messages()}",
    )
