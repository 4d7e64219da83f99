"""A pod that reuses the parse of an earlier one must come out as if it had been read alone."""

import dataclasses

import pytest

from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.pod.info import read_pod_info
from extender.model.pod.replicas import ReplicaReader
from extender.model.policy import Policy
from tests.harness.builders import ZONE, annotations, pod

RELAXING = f"{{topologyKey: {ZONE}, relaxAfter: 5m, labelSelector: {{}}}}"
CASES = {
    "plain": lambda n: {},
    "token volume": lambda n: {"volumes": [{"name": f"kube-api-access-{n}", "projected": {}}]},
    "ephemeral volume": lambda n: {"volumes": [{"name": "scratch", "ephemeral": {}}]},
    "own claim": lambda n: {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": f"d-{n}"}}]},
    "relaxing rule": lambda n: annotations(spread=RELAXING),
    "other size": lambda n: {"cpu": n + 1},
    "sizes in turn": lambda n: {"cpu": n % 2 + 1},
    "other labels": lambda n: {"labels": {"index": str(n)}},
    "other namespace": lambda n: {"namespace": f"team-{n}"},
}


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_each_replica_reads_as_it_would_alone(options):
    reader, policy = ReplicaReader(), Policy()
    for n in range(6):
        raw = pod(f"web-{n}", gpus=1, **options(n))
        identity = {
            "uid": f"u{n}",
            "resourceVersion": str(n),
            "creationTimestamp": f"2026-01-0{n + 1}T00:00:00Z",
        }
        raw["status"] = {"nominatedNodeName": f"node-{n}"} if n % 2 else {}
        raw = conform(raw | {"metadata": raw["metadata"] | identity}, object_schema.POD, "Pod")
        assert dataclasses.asdict(reader.read(raw, policy)) == dataclasses.asdict(read_pod_info(raw, policy))
