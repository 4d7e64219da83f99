"""The manifests in examples/jobs. No controller runs here, so the pods are labelled as each would."""

import pytest
import yaml

from extender.model.jobs import read_job
from extender.model.parsing.conforming import conform
from extender.model.parsing.object_schema import POD
from extender.model.pod.record import read_pod
from tests.harness.builders import LWS, gpu_node, owned
from tests.harness.in_process.cli import answer
from tests.harness.paths import ROOT

EXAMPLES = ROOT / "examples" / "jobs"


def made_from(template, kind, owner, labels, annotations=None):
    given = template.get("metadata", {})
    metadata = {
        "labels": given.get("labels", {}) | labels,
        "annotations": given.get("annotations", {}) | (annotations or {}),
    }
    return owned({"metadata": metadata, "spec": template["spec"]}, owner, kind)


def job_pods(name, spec, outer=None):
    labels = {"batch.kubernetes.io/job-name": name, "job-name": name} | (outer or {})
    return [made_from(spec["template"], "Job", name, labels, outer)] * spec.get("parallelism", 1)


def jobset_pods(name, spec):
    for each in spec["replicatedJobs"]:
        for index in range(each["replicas"]):
            keys = {"jobset-name": name, "replicatedjob-name": each["name"], "job-index": str(index)}
            labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in keys.items()}
            yield from job_pods(f"{name}-{each['name']}-{index}", each["template"]["spec"], labels)


def leaderworkerset_pods(name, spec):
    group = spec["leaderWorkerTemplate"]
    for index in range(group["size"]):
        template, owner = (group["workerTemplate"], f"{name}-0") if index else (group["leaderTemplate"], name)
        labels = {f"{LWS}/name": name, f"{LWS}/group-index": "0", f"{LWS}/worker-index": str(index)}
        yield made_from(template, "StatefulSet", owner, labels, {f"{LWS}/size": str(group["size"])})


def pytorchjob_pods(name, spec):
    for role, each in spec["pytorchReplicaSpecs"].items():
        for index in range(each["replicas"]):
            keys = {"job-name": name, "replica-type": role.lower(), "replica-index": str(index)}
            labels = {f"training.kubeflow.org/{key}": value for key, value in keys.items()}
            yield made_from(each["template"], "PyTorchJob", name, labels)


def pods_of(example, controller):
    manifest = yaml.safe_load((EXAMPLES / f"{example}.yaml").read_text())
    return list(controller(manifest["metadata"]["name"], manifest["spec"]))


@pytest.mark.parametrize(
    ("example", "controller", "size"),
    [
        ("job", job_pods, 4),
        ("jobset", jobset_pods, 5),
        ("leaderworkerset", leaderworkerset_pods, 3),
        ("pytorchjob", pytorchjob_pods, 4),
    ],
)
def test_the_pods_of_an_example_are_one_whole_gang(example, controller, size):
    pods = pods_of(example, controller)
    jobs = [read_job(each["metadata"], each["spec"]) for each in pods]

    assert len({job.name for job in jobs}) == 1
    assert [job.gang.size for job in jobs] == [size] * size
    assert {each["spec"]["schedulerName"] for each in pods} == {"kube-extender"}


def test_the_backfill_pod_declares_its_end():
    (only,) = (read_pod(conform(each, POD, "Pod")) for each in pods_of("backfill", job_pods))

    assert (only.deadline_seconds, only.in_gang, only.scheduler) == (600, False, "kube-extender")


@pytest.mark.parametrize(("nodes", "placed"), [(4, 4), (3, 0)])
def test_the_job_is_previewed_whole_or_not_at_all(saved, nodes, placed):
    cluster = saved(*(gpu_node(f"gpu-{n}") for n in range(nodes)))

    pods = answer("schedule", "--snapshot", cluster, "-f", EXAMPLES / "job.yaml")["pods"]

    assert (len(pods), len({each["node"] for each in pods if each["node"]})) == (4, placed)
