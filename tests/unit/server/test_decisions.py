"""The annotation that a bind writes, and what `explain` makes of it."""

import json

import pytest

from extender.model.pod.annotations import DECISION
from tests.harness.builders import (
    HOSTNAME,
    annotations,
    as_stored,
    gang,
    gpu_node,
    gpu_nodes,
    pod,
    with_metadata,
)
from tests.harness.in_process.cli import answer, invoke
from tests.harness.in_process.extender import InProcessExtender
from tests.harness.in_process.jobs import HOUR, InProcessJobs, aged

POD = pod("p", gpus=1, **annotations(gpu_models="A100"))
CLUSTER = [
    *gpu_nodes(["idle", "busy", "unoffered"]),
    gpu_node("t4", card="T4"),
    pod("other", gpus=4, node="busy"),
]
OFFERED = ["idle", "busy", "t4"]


def record_after(extender, subject, node, offered=OFFERED):
    """The calls that kube-scheduler would make."""
    extender.add(subject)
    if len(passed := extender.filter(subject, offered).passed) > 1:
        extender.scores(subject, passed)
    assert extender.bind("p", node) == ""
    written = extender.api.annotations["p"].get(DECISION)
    return written and json.loads(written)


@pytest.mark.parametrize("decides", [False, True])
def test_it_names_the_deciding_scores_the_runner_up_and_the_refusals(decides):
    extender = InProcessExtender(*CLUSTER)
    extender.service.decides = decides

    record = record_after(extender, POD, "busy")

    assert sorted(record.pop("refusals").values()) == [1, 1]
    assert record == {
        "version": 1,
        "node": "busy",
        "how": "best",
        "reasons": ["packing"],
        "runnerUp": "idle",
        "fitting": 2,
        "refused": 2,
    }


def test_ties_are_counted_and_the_runner_up_is_the_next_score_down():
    cluster = [*gpu_nodes("abc"), *(pod(name, gpus=4, node=name) for name in "bc")]

    record = record_after(InProcessExtender(*cluster), POD, "b", list("abc"))
    level = record_after(InProcessExtender(*gpu_nodes("abc")), POD, "a", list("abc"))

    assert (record["tied"], record["runnerUp"], record["reasons"]) == (1, "a", ["packing"])
    assert (level["tied"], level["runnerUp"], "reasons" in level) == (2, "b", False)


@pytest.mark.parametrize(
    ("policy", "subject", "offered", "expected"),
    [
        ({}, POD, OFFERED, {"how": "kube-scheduler", "preferred": "busy", "reasons": None}),
        ({}, POD, ["idle", "t4"], {"how": "only", "fitting": 1, "refused": 3}),
        (
            {},
            as_stored(POD) | {"status": {"nominatedNodeName": "idle"}},
            ["idle"],
            {"how": "reserved", "refused": None},
        ),
        (
            {"enforcement": "shadow"},
            POD,
            OFFERED,
            {"how": "shadow", "preferred": "busy", "reasons": ["packing"]},
        ),
    ],
    ids=["outvoted", "only", "nominated", "shadow"],
)
def test_it_says_how_the_node_came_to_be_chosen(policy, subject, offered, expected):
    record = record_after(InProcessExtender(*CLUSTER, policy=policy), subject, "idle", offered)

    assert {key: record.get(key) for key in expected} == expected
    assert record["node"] == "idle"


def test_it_names_nothing_of_another_namespace():
    theirs = {"namespace": "secret-namespace", "labels": {"secret-key": "secret-value"}}
    cluster = [
        *gpu_nodes(["reserved"], labels={"pool": "y"}),
        *gpu_nodes(["held", "idle", "busy"]),
        pod("secret-tenant", gpus=1, node="held", **theirs),
        pod("secret-neighbour", gpus=4, node="busy", **theirs),
        *aged(HOUR, pod("secret-job", gpus=8, nodeSelector={HOSTNAME: "held"}, **theirs)),
        *gang("secret-gang", 2, gpus=4, nodeSelector={"pool": "y"}, namespace="secret-namespace"),
    ]
    jobs = InProcessJobs(*cluster).wait()

    record = record_after(jobs, pod("p", gpus=2), "busy", ["held", "reserved", "idle", "busy"])

    assert (jobs.held().keys(), set(jobs.planned().values())) == ({"held"}, {"reserved"})
    assert record["refused"] == 2
    assert "secret" not in json.dumps(record)


def test_nothing_is_written_when_the_extender_is_switched_off():
    assert (
        record_after(InProcessExtender(*CLUSTER, policy={"enforcement": "passThrough"}), POD, "idle") is None
    )


def test_a_pod_that_was_copied_with_its_record_is_placed_and_gets_its_own():
    copied = with_metadata(POD, annotations={DECISION: '{"version":1,"node":"t4","how":"only"}'})

    assert record_after(InProcessExtender(*CLUSTER), copied, "busy")["node"] == "busy"


def test_explain_puts_it_into_words(saved):
    record = record_after(InProcessExtender(*CLUSTER), POD, "busy")
    cluster = saved(*CLUSTER, pod("p", gpus=1, node="busy", annotations={DECISION: json.dumps(record)}))

    text = invoke("explain", "p", "--snapshot", cluster).stdout

    assert "busy scored best of the 2 nodes that fitted.\n" in text
    assert "The runner-up, idle, had a lower score for 'packing'." in text
    assert "Refused on 2 nodes: kube-scheduler's own filters, or not in its sample (1)" in text
    assert answer("explain", "p", "--snapshot", cluster)["pods"][0]["decision"] == record


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"version":2,"node":"a","how":"only"}',
        '{"version":1,"node":"b","how":"only"}',
        '{"version":1,"node":"a","how":"only","tied":-1}',
        "[" * 5000,
    ],
    ids=lambda text: text[:45],
)
def test_a_record_that_is_damaged_newer_or_of_another_node_is_not_shown(saved, text):
    cluster = saved(gpu_node("a"), pod("p", gpus=1, node="a", annotations={DECISION: text}))

    (found,) = answer("explain", "p", "--snapshot", cluster)["pods"]

    assert (found["decision"], found["node"]) == (None, "a")
