"""The chart's values and rights for gangs, held room and evictions."""

import pytest

from tests.e2e.delivery.support import NO_JOBS, NO_KEYS, container_of, rights
from tests.harness.team_builders import team, teams

EVENTS, NODES, EVICTION = ("create", "events"), ("patch", "nodes"), ("create", "pods/eviction")
STATUS = "patch", "pods/status"
NO_GANGS, NO_HOLDS = {"gangs": {"enabled": False}}, {"queueing": {"holdAfter": "never"}}


def flags(objects, name):
    arguments = container_of(objects["Deployment", "kube-extender"])["args"]
    return [each.partition("=")[2] for each in arguments if each.startswith(f"{name}=")]


@pytest.mark.parametrize(
    ("values", "granted"),
    [
        ({}, {EVENTS, NODES}),
        ({"policy": NO_GANGS | {"queueing": None}}, {EVENTS, NODES}),
        ({"policy": NO_HOLDS}, {EVENTS}),
        ({"policy": NO_JOBS}, set()),
        ({"policy": NO_HOLDS, "evictFor": ["gangs"]}, {EVENTS, NODES, EVICTION}),
        ({"policy": NO_JOBS, "evictFor": ["claims"]}, {EVENTS, NODES, EVICTION}),
        ({"policy": NO_JOBS | teams(team("a", 8)), "evictFor": ["teams"]}, {EVENTS, NODES, EVICTION, STATUS}),
        (
            {"policy": NO_JOBS, "evictFor": ["shares"], "sharedGpus": {"enabled": True}},
            {EVENTS, NODES, EVICTION},
        ),
    ],
    ids=[
        "defaults",
        "no gangs",
        "no held room",
        "neither",
        "for gangs",
        "for claims",
        "for teams",
        "for shares",
    ],
)
def test_a_right_is_granted_only_while_its_feature_is_on(helm, values, granted):
    objects = helm.render(NO_KEYS | {"planAhead": {"enabled": False}} | values)

    assert rights(objects) & {EVENTS, NODES, EVICTION, STATUS} == granted
    assert flags(objects, "--evict-for") == values.get("evictFor", [])


@pytest.mark.parametrize(
    ("scheduler", "others", "expected"),
    [
        ({"name": "gpu"}, None, ["gpu"]),
        ({"extraConfig": {"profiles": [{"schedulerName": n} for n in "ab"]}}, ["b", "c"], ["a", "b", "c"]),
        ({"enabled": False}, ["default-scheduler"], ["default-scheduler"]),
    ],
    ids=["the chart's", "several", "the cluster's"],
)
def test_each_scheduler_that_calls_is_named(helm, scheduler, others, expected):
    objects = helm.render(NO_KEYS | {"scheduler": scheduler, "behindSchedulers": others})

    assert sorted(flags(objects, "--behind-scheduler")) == expected
