"""Each kind of workload becomes the pods, and the gang, that its controller would make."""

from functools import partial

import pytest

from extender.model.errors import InvalidInput
from tests.harness import workloads as make
from tests.harness.builders import deployment, gpu_nodes, node, pod, replicas
from tests.harness.in_process.cli import answer, invoke

GANGS = {
    "JobSet": (make.jobset, ["train-driver-0", "train-workers-0", "train-workers-1"]),
    "LeaderWorkerSet": (make.leader_worker_set, ["train-0", "train-0-1", "train-0-2"]),
    "PyTorchJob": (make.kubeflow_job, ["train-launcher-0", "train-worker-0", "train-worker-1"]),
    "MPIJob": (
        partial(make.kubeflow_job, kind="MPIJob", specs="mpiReplicaSpecs"),
        ["train-launcher-0", "train-worker-0", "train-worker-1"],
    ),
    "RayCluster": (make.ray_cluster, ["train-gpu-0", "train-gpu-1", "train-head"]),
    "RayJob": (make.ray_job, ["train-gpu-0", "train-gpu-1", "train-head"]),
    "Volcano": (make.volcano_job, ["train-ps-0", "train-worker-0", "train-worker-1"]),
}


@pytest.mark.parametrize("kind", GANGS)
def test_a_gang_is_placed_whole_or_not_at_all(nodes_of, kind):
    workload, names = GANGS[kind]

    whole = nodes_of(gpu_nodes("ab"), workload(2))

    assert sorted(whole) == names
    assert set(whole.values()) == {"a", "b"}
    assert nodes_of(gpu_nodes("a"), workload(2)) == dict.fromkeys(names)


def test_a_leader_with_no_template_of_its_own_is_like_its_workers(nodes_of):
    workload = make.leader_worker_set(1)
    del workload["spec"]["leaderWorkerTemplate"]["leaderTemplate"]

    assert sorted(nodes_of(gpu_nodes("ab"), workload).values()) == ["a", "b"]


def test_each_group_of_a_leader_worker_set_is_a_gang_of_its_own(nodes_of, saved):
    workload, cluster = make.leader_worker_set(2, replicas=2), gpu_nodes("abc")

    placed = nodes_of(cluster, workload)
    (explained,) = answer("explain", "--snapshot", saved(*cluster), "-f", saved(workload))["pods"]

    assert [name for name, node in placed.items() if node] == ["train-0", "train-0-1", "train-0-2"]
    assert len(placed) == 6
    assert explained["replicasFitting"] == 3
    assert "the first of 2 groups" in explained["notes"][-1]


@pytest.mark.parametrize(
    "workload",
    [
        make.volcano_job(3, minAvailable=2),
        make.kubeflow_job(3, runPolicy={"schedulingPolicy": {"minAvailable": 2}}),
    ],
)
def test_a_stated_minimum_lets_it_start_in_part(nodes_of, workload):
    assert sum(map(bool, nodes_of(gpu_nodes("a"), workload).values())) == 2


@pytest.mark.parametrize(
    ("group", "workers"),
    [({"minReplicas": 3}, 3), ({"maxReplicas": 1}, 1), ({"numOfHosts": 2}, 4), ({"suspend": True}, 0)],
)
def test_ray_workers_are_counted_as_the_operator_counts_them(nodes_of, group, workers):
    assert len(nodes_of(gpu_nodes("a"), make.ray_cluster(2, **group))) == 1 + workers


def test_a_note_says_when_the_extender_would_not_know_it_for_a_gang(schedule):
    def notes(workload):
        return " ".join(schedule(gpu_nodes("ab"), workload)["notes"])

    assert 'kube-extender.io/gang-size: "3"' in notes(make.jobset(2))
    for stating in (make.jobset(2, annotations={"kube-extender.io/gang-size": "3"}), make.volcano_job(2)):
        assert "gang-size" not in notes(stating)


def test_a_size_in_the_templates_stands(nodes_of):
    workload = make.jobset(2, annotations={"kube-extender.io/gang-size": "2"})

    assert sum(map(bool, nodes_of(gpu_nodes("a"), workload).values())) == 2


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [("argoproj.io/v1alpha1", "Job"), ("apps.example.com/v1", "Deployment"), ("a.b/v1", "Pod")],
)
def test_a_familiar_kind_of_another_group_is_skipped_by_name(saved, api_version, kind):
    other = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "other"}, "spec": {"steps": []}}

    result = invoke(
        "schedule", "--snapshot", saved(*gpu_nodes("a")), "-f", saved(other, deployment("web", 1))
    )

    assert f"skipped {kind.lower()}/other" in result.stderr
    assert result.stdout.split()[3:] == ["default/web-0", "a"]


def test_a_ray_job_on_an_existing_cluster_makes_no_pods(nodes_of):
    workload = make.ray_job(2) | {"spec": {"clusterSelector": {"ray.io/cluster": "shared"}}}

    assert nodes_of(gpu_nodes("a"), workload, pod("beside")) == {"beside": "a"}


@pytest.mark.parametrize(
    ("workload", "cause"),
    [
        (make.volcano_job("two"), r"job\.spec\.tasks\[1\]\.replicas must be a 32-bit integer"),
        (
            make.kubeflow_job(2) | {"spec": {"pytorchReplicaSpecs": {"Worker": {}}}},
            r"has no spec\..*Worker.*template",
        ),
        (make.leader_worker_set(999, replicas=101), "more than 100,000 replicas"),
    ],
)
def test_a_fault_is_named_with_its_path(schedule, workload, cause):
    with pytest.raises(InvalidInput, match=cause):
        schedule(gpu_nodes("a"), workload)


def test_an_elastic_job_starts_with_as_many_as_fit(nodes_of):
    worker = {"replicas": 3, "template": {"spec": pod("p", gpus=8)["spec"]}}
    spec = {"elasticPolicy": {"minReplicas": 2}, "pytorchReplicaSpecs": {"Worker": worker}}
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "j"}, "spec": spec}

    assert set(nodes_of(gpu_nodes("ab"), job).values()) == {"a", "b", None}
    assert set(nodes_of(gpu_nodes("a"), job).values()) == {None}


def test_a_note_says_that_the_workload_runs_already_or_that_nothing_is_enforced(schedule, saved):
    cluster = [node("a"), *replicas("web", "aa")]
    passing = "--config", saved({"kind": "Policy", "enforcement": "passThrough"})

    assert "it has 2 pod(s) already" in schedule(cluster, deployment("web", 2))["notes"][0]
    assert "pod(s) already" not in schedule(cluster, deployment("other", 2))["notes"][0]
    assert "With passThrough" in schedule(cluster, pod("p"), flags=passing)["notes"][-1]
