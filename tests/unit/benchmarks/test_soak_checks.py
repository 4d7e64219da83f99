"""Each check of the soak can fail."""

import json
from types import SimpleNamespace

import pytest

from benchmarks.soak import checks
from benchmarks.soak.workload import GPUS
from tests.harness.builders import node, pod, with_metadata, with_uid

UID = "0" * 36


def job_pod(name, gpus, host=None, job=None):
    labels = {GPUS: str(gpus)} | ({"job-name": job} if job else {})
    return pod(
        name, node=host, labels=labels, annotations={"kube-extender.io/decision": json.dumps({"node": host})}
    )


def faults_of(pods, nodes=(), events=()):
    soak = checks.Checks(SimpleNamespace(list={"Node": nodes, "Event": events}.get))
    soak._thread = SimpleNamespace(is_alive=lambda: True)
    for each in pods:
        soak._saw(with_uid(each), is_gone=False)
    soak.poll()
    soak.judge_evictions(withdrawn=set())
    return [text.partition(":")[0] for text in soak.faults]


def held_for(uid):
    return with_metadata(
        node("plugin-0"), annotations={"kube-extender.io/held-room": json.dumps([{"uids": [uid]}])}
    )


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(checks, "GRACE_SECONDS", -1)


def test_full_nodes_a_reached_cap_and_a_hold_for_a_waiting_pod_are_no_fault():
    pods = [*(job_pod(f"p{n}", 8, f"plugin-{n}", "whole") for n in range(5)), job_pod("waits", 8)]

    assert faults_of(pods, [held_for("waits")]) == []


@pytest.mark.parametrize(
    ("pods", "fault"),
    [
        ([job_pod("a", 8, "dra-0"), job_pod("b", 1, "dra-0")], "overcommitted"),
        ([job_pod(f"p{n}", 7, f"plugin-{n}") for n in range(6)], "cap passed"),
        ([job_pod("a", 1, "dra-0", "gang"), job_pod("b", 1, None, "gang")], "a gang is half started"),
        ([pod("a", node="dra-0", labels={GPUS: "1"})], "no decision on a"),
    ],
)
def test_a_wrong_bind_is_a_fault(pods, fault):
    assert faults_of(pods) == [fault]


def test_a_hold_for_a_pod_that_is_gone_is_a_fault():
    assert faults_of([], [held_for("gone")]) == ["a hold outlives its owner"]


def test_an_eviction_for_a_pod_that_never_starts_is_a_fault():
    event = {"reason": "Preempted", "message": f"Preempted by pod {UID}", "eventTime": "2026-01-01T00:00:00Z"}

    assert faults_of([], events=[event]) == ["evicted in vain, inf s"]
