import pytest

from extender.kube.snapshot import load_objects
from tests.harness.builders import ZONE, gpu_node, pod
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.share_builders import share_pod, shared_node

RACK = "example.com/rack"
TOGETHER = {"kube-extender.io/keep-together": f"{RACK}, {ZONE}"}
JOB = {"job-name": "train"}
LEADER_WORKER = "leaderworkerset.sigs.k8s.io"


def racked(*names, build=gpu_node):
    """`x12` is node 2 of rack 1 in zone x."""
    return [build(name, zone=name[0], labels={RACK: name[:2]}) for name in names]


def worker(name, gpus=8, labels=JOB, annotations=None, **options):
    return pod(name, gpus=gpus, labels=labels, annotations=TOGETHER | (annotations or {}), **options)


def sized(size):
    return {"kube-extender.io/job-size": str(size)}


@pytest.mark.parametrize(
    ("where", "key"),
    [
        ("labels", "batch.kubernetes.io/job-name"),
        ("labels", "jobset.sigs.k8s.io/jobset-name"),
        ("labels", f"{LEADER_WORKER}/name"),
        ("labels", "training.kubeflow.org/job-name"),
        ("labels", "ray.io/cluster"),
        ("labels", "scheduling.x-k8s.io/pod-group"),
        ("labels", "kueue.x-k8s.io/pod-group-name"),
        ("annotations", "scheduling.k8s.io/group-name"),
    ],
)
def test_a_pod_joins_the_rack_of_its_own_job(where, key):
    def of(job):
        return {"labels": {}, where: {key: job}}

    placer = InProcessEngine(*racked("x11", "x12", "x21", "x22", "y11", "y12"))
    placer.add(
        worker("ours", node="x21", **of("train")),
        worker("other-job", node="x11", **of("other")),
        worker("other-namespace", node="y11", namespace="other", **of("train")),
    )
    assert placer.best(worker("next", **of("train"))) == {"x22"}


def test_the_jobs_of_a_jobset_gather_and_the_groups_of_a_leader_worker_set_do_not():
    placer = InProcessEngine(*racked("x11", "x12", "y11", "y12"))
    job_set, group = {"jobset.sigs.k8s.io/jobset-name": "set"}, {f"{LEADER_WORKER}/name": "serve"}
    placer.add(
        worker("driver", node="x11", labels=job_set | {"job-name": "driver"}),
        worker("leader", node="y11", labels=group | {f"{LEADER_WORKER}/group-index": "0"}),
    )
    assert placer.best(worker("p", labels=job_set | JOB)) == {"x12"}
    assert placer.best(worker("p", labels=group | {f"{LEADER_WORKER}/group-index": "1"})) == {"x12", "y12"}


def test_company_outranks_packing():
    placer = InProcessEngine(
        *racked("x11", "x12", "y11"), worker("first", node="x11"), pod("half", gpus=4, node="y11")
    )
    assert placer.best(pod("loner", gpus=4, labels=JOB)) == {"y11"}
    assert placer.best(worker("next", gpus=4)) == {"x12"}


@pytest.mark.parametrize("in_flight", [False, True])
def test_when_the_rack_is_full_the_zone_is_next(in_flight):
    placer = InProcessEngine(*racked("x11", "x21", "y11"))
    if in_flight:
        placer.engine.expect(placer.read(worker("first")), "x11")
    else:
        placer.add(worker("first", node="x11"))
    assert placer.best(worker("next")) == {"x21"}


@pytest.mark.parametrize(
    ("size", "expected"),
    [(2, {"x11", "x12"}), (3, {"x11", "x12"}), (4, {"y11", "y21", "y31", "y41"})],
    ids=["a rack", "a zone, from its largest rack", "the only zone"],
)
def test_the_first_pod_goes_where_the_whole_job_would_fit(size, expected):
    placer = InProcessEngine(*racked("x11", "x12", "x21", "y11", "y21", "y31", "y41"))
    assert placer.best(worker("first", annotations=sized(size))) == expected


@pytest.mark.parametrize(
    ("labels", "annotations"),
    [
        ({f"{LEADER_WORKER}/name": "serve"}, {f"{LEADER_WORKER}/size": "2"}),
        ({"kueue.x-k8s.io/pod-group-name": "train"}, {"kueue.x-k8s.io/pod-group-total-count": "2"}),
    ],
)
def test_the_size_is_read_from_the_jobs_own_marks_and_busy_nodes_are_no_room(labels, annotations):
    placer = InProcessEngine(*racked("x11", "x12", "y11", "y12"), pod("busy", cpu=30, node="x12"))
    assert placer.best(worker("first", labels=labels, annotations=annotations, cpu=8)) == {"y11", "y12"}


@pytest.mark.parametrize(
    ("api_version", "key"),
    [
        ("scheduling.x-k8s.io/v1alpha1", "scheduling.x-k8s.io/pod-group"),
        ("scheduling.volcano.sh/v1beta1", "scheduling.k8s.io/group-name"),
    ],
)
def test_the_size_is_read_from_the_pod_group_unless_the_pod_states_one(api_version, key):
    placer, member = InProcessEngine(*racked("x11", "x12", "y11", "y21", "y31")), {key: "train"}
    assert len(placer.best(worker("first", labels=member))) == 5

    group = {"apiVersion": api_version, "metadata": {"name": "train"}, "spec": {"minMember": 3}}
    load_objects(placer.cluster, [("podgroup", group)])
    assert placer.best(worker("first", labels=member)) == {"y11", "y21", "y31"}
    assert placer.best(worker("first", labels=member, annotations=sized(2))) == {"x11", "x12"}


def test_room_for_a_job_of_shares_is_counted_on_the_cards():
    placer = InProcessEngine(*racked("x11", "y11", "y12", build=shared_node))
    placer.start(share_pod("resident", 1000), "x11")
    first = share_pod("first", 6000, labels=JOB, annotations=TOGETHER | sized(4))
    assert placer.best(first) == {"y11", "y12"}


def test_it_is_only_a_preference():
    placer = InProcessEngine(*racked("x11"), gpu_node("unlabelled"), worker("first", node="x11"))
    assert placer.best(worker("next")) == {"unlabelled"}
