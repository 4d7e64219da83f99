"""`kube-extender schedule` on a snapshot."""

import json

import pytest
from typer.testing import CliRunner

from extender.cli.app import app
from extender.model.errors import InvalidInput
from tests.harness.builders import deployment, gpu_node, pod
from tests.unit.saving import SAVED

CLUSTER = [gpu_node("a", cpu=2), pod("idle", gpus=1, node="a"), pod("pending")]
MANIFESTS = """\
# Modèle d'entraînement
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 100
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  template:
    spec:
      containers:
        - resources:
            requests:
              cpu: 1500m
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: ml
spec:
  parallelism: 4
  completions: 1
  template:
    spec:
      priorityClassName: urgent
      containers:
        - resources:
            limits:
              nvidia.com/gpu: 8
"""
PRINTED = """\
POD             NODE     NOTE
ml/train-0      a        preempts default/idle
default/web-0   a
default/web-1   <none>   0/1 nodes are available: 1 Insufficient cpu.
"""


@pytest.fixture
def schedule(tmp_path):
    def run(manifests, *flags, stream="stdout"):
        snapshot, pods = tmp_path / "cluster.json", tmp_path / "pods.yaml"
        snapshot.write_text(json.dumps(CLUSTER))
        if manifests is not None:
            pods.write_bytes(manifests if isinstance(manifests, bytes) else json.dumps(manifests).encode())
            flags = (*flags, "-f", str(pods))
        words = ["schedule", f"--snapshot={snapshot}", *flags]
        return getattr(CliRunner().invoke(app, words, catch_exceptions=False), stream)

    return run


@pytest.mark.parametrize("save", [str.encode, *SAVED.values()], ids=["plain", *SAVED])
def test_it_prints_where_each_pod_of_each_workload_would_go(schedule, save):
    assert schedule(save(MANIFESTS)) == PRINTED


def test_with_no_file_it_takes_the_pending_pods(schedule):
    expected = {"pod": "default/pending", "node": "a", "victims": [], "reason": None}

    assert json.loads(schedule(None, "--json")) == {"pods": [expected]}


def test_a_pod_group_that_comes_with_the_pods_applies_to_them(schedule):
    group = {"kind": "PodGroup", "metadata": {"name": "train"}, "spec": {"minMember": 2}}
    workers = deployment("train", 2, gpus=4, labels={"scheduling.x-k8s.io/pod-group": "train"})

    assert schedule([group, workers]).count("needs 2 pods at once; 1 fit") == 2


def test_a_cron_job_stands_for_one_run_of_its_job(schedule):
    job = {"parallelism": 2, "template": pod("", gpus=4)}
    metadata = {"name": "nightly", "namespace": "ml"}
    cron_job = {"kind": "CronJob", "metadata": metadata, "spec": {"jobTemplate": {"spec": job}}}

    placed = json.loads(schedule([cron_job], "--json"))["pods"]

    assert [(each["pod"], each["node"]) for each in placed] == [("ml/nightly-0", "a"), ("ml/nightly-1", None)]


def test_whatever_is_skipped_is_named_on_standard_error(schedule):
    database = deployment("db", 1) | {"kind": "StatefulSet"}
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    manifests = [
        deployment("agent", 1) | {"kind": "DaemonSet"},
        {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "odd\x1b"}},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "read"}},
        deployment("idle", 0),
        database,
    ]

    assert schedule(manifests, stream="stderr").splitlines()[0].partition("pods.yaml: ")[2] == (
        "skipped daemonset/agent, service/odd\\x1b, deployment/idle (no replicas), "
        "the volumeClaimTemplates of statefulset/db"
    )
    assert "skipped" not in schedule(MANIFESTS.encode(), stream="stderr")


@pytest.mark.parametrize(
    ("manifests", "message"),
    [
        ([{"kind": "ConfigMap"}], "found no Pod"),
        ([deployment("web", "two")], r"pods\.yaml: .*spec\.replicas must be"),
        ([deployment("web", 10**6)], "more than 100,000 replicas"),
        ([{"kind": "Job", "metadata": {"name": "train"}}], "no spec.template"),
        ([{"kind": "CronJob", "metadata": {"name": "nightly"}}], "no spec.jobTemplate.spec.template"),
        ([pod("a", priorityClassName="absent")], "PriorityClass .absent. was not read"),
        ([pod("greedy", cpu="lots")], r"pods\.yaml: .*greedy.*lots"),
    ],
)
def test_a_faulty_manifest_is_refused_with_its_cause(schedule, manifests, message):
    with pytest.raises(InvalidInput, match=message):
        schedule(manifests)
