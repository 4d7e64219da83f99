"""Which pods make up one job."""

import pytest

from extender.model.jobs import Gang, read_job
from tests.harness.builders import LWS


@pytest.mark.parametrize(
    ("place", "key"),
    [
        ("labels", "scheduling.x-k8s.io/pod-group"),
        ("labels", "pod-group.scheduling.sigs.k8s.io"),
        ("annotations", "scheduling.k8s.io/group-name"),
        ("annotations", "scheduling.volcano.sh/group-name"),
        ("labels", "kueue.x-k8s.io/pod-group-name"),
        ("annotations", "kueue.x-k8s.io/pod-group-name"),
        ("labels", "jobset.sigs.k8s.io/jobset-name"),
        ("labels", "training.kubeflow.org/job-name"),
        ("labels", "ray.io/cluster"),
        ("labels", "batch.kubernetes.io/job-name"),
        ("labels", "job-name"),
    ],
)
def test_pods_with_one_name_are_one_job(place, key):
    first, second, other = (
        read_job({"name": pod, place: {key: job}}, {}) for pod, job in (("1", "a"), ("2", "a"), ("3", "b"))
    )
    assert first == second != other


def test_a_job_set_is_one_job_across_its_jobs():
    labels = [{"jobset.sigs.k8s.io/jobset-name": "set", "batch.kubernetes.io/job-name": job} for job in "ab"]
    assert read_job({"labels": labels[0]}, {}) == read_job({"labels": labels[1]}, {}) is not None


def test_each_leader_worker_group_is_a_read_job_its_own():
    groups = [{f"{LWS}/name": "llm", f"{LWS}/group-index": index} for index in "001"]
    assert len({read_job({"labels": labels}, {}) for labels in groups}) == 2


@pytest.mark.parametrize(("field", "key"), [("workloadRef", "podGroup"), ("schedulingGroup", "podGroupName")])
def test_native_pod_groups(field, key):
    assert len({read_job({}, {field: {key: group}}) for group in "aab"}) == 2


def test_replicas_of_a_service_are_not_a_job():
    assert read_job({"labels": {"app": "web", "pod-template-hash": "abc"}}, {}) is None


@pytest.mark.parametrize("value", ["", "outer"])
def test_a_gang_is_the_job_beside_a_name_that_is_empty_or_has_no_size(value):
    def member(gang):
        outer = "pod-group.scheduling.sigs.k8s.io" if value else "scheduling.x-k8s.io/pod-group"
        labels = {outer: value, "kueue.x-k8s.io/pod-group-name": gang}
        return read_job({"labels": labels, "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"}}, {})

    assert member("x").name != member("y").name
    assert member("x").gang == Gang("x", 2)


def test_an_empty_name_makes_no_job():
    assert read_job({"labels": {"job-name": ""}}, {}) is None
