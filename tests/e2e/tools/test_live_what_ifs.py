"""What-ifs against the real API server's admission."""

import itertools

import pytest

from tests.harness import builders as build
from tests.harness import workloads
from tests.harness.in_process.cli import answer

_serial = itertools.count()
OFFLINE = "admission webhooks may change more"


@pytest.fixture
def namespace(api):
    api.create(build.namespace(name := f"admitting-{next(_serial)}"))
    return name


@pytest.fixture
def schedule(control_plane, saved, namespace):
    def run(*manifests, source=("--kubeconfig", control_plane.kubeconfig)):
        unplaced = (build.with_metadata(each, namespace=None) for each in manifests)
        found = answer("schedule", *source, "-n", namespace, "-f", saved(*unplaced))
        return found["pods"], " ".join(found.get("notes", ()))

    return run


def nodes(pods):
    return [each["node"] for each in pods]


def test_a_dry_run_a_reader_and_a_snapshot_all_judge_the_pod_that_is_really_made(
    control_plane, api, namespace, schedule, saved
):
    scheduling = {"nodeSelector": {"sandbox": "yes"}}
    rules = [
        build.runtime_class(namespace, scheduling=scheduling, overhead={"podFixed": {"cpu": "1"}}),
        build.limit_range(namespace, default={"cpu": "2"}, max={"memory": "8Gi"}),
    ]
    reading = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}
    account = build.account("reader", reading, namespace)
    api.create_all(
        [build.node("plain"), build.node("boxed", cpu=7, labels={"sandbox": "yes"}), *rules, *account]
    )
    large = build.container() | {"resources": {"limits": {"memory": "9Gi"}}}
    manifests = (
        build.deployment("web", 3, cpu=None, runtimeClassName=namespace),
        build.pod("large", containers=[large]),
    )
    sources = [
        ("--kubeconfig", control_plane.kubeconfig),
        ("--kubeconfig", control_plane.write_kubeconfig(token=api.token_for("reader", namespace))),
        ("--snapshot", saved(answer("snapshot", "--kubeconfig", control_plane.kubeconfig))),
    ]

    answers = [schedule(*manifests, source=source) for source in sources]

    for pods, _ in answers:
        assert nodes(pods) == ["boxed", "boxed", None, None]
        assert pods[3]["reason"].startswith("the API server would refuse it")
    assert [OFFLINE in notes for _, notes in answers] == [False, True, True]
    assert "cannot create resource" in answers[1][1]
    assert api.list("Pod") == []


def test_what_only_the_api_server_knows_is_a_refusal(api, namespace, schedule):
    api.create(build.gpu_node("a"))
    api.patch(
        "Namespace", namespace, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}
    )

    (fine, refused), _ = schedule(build.pod("nosy", hostNetwork=True), build.pod("fine"))

    assert refused["reason"].startswith("the API server would refuse it: violates PodSecurity")
    assert nodes([refused, fine]) == [None, "a"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (
            {"containers": [build.container() | {"resources": {"requests": {"nvidia.com/gpu": "1"}}}]},
            "Limit must be set",
        ),
        (
            {"containers": [build.container() | {"resources": {"limits": {"nvidia.com/gpu": "0.5"}}}]},
            "an integer",
        ),
        ({"restartPolicy": "Sometimes"}, "Unsupported value"),
        ({"runtimeClassName": "absent"}, "not found"),
        ({"priorityClassName": "absent"}, "no PriorityClass"),
    ],
)
def test_a_pod_that_could_not_be_created_goes_nowhere(api, schedule, spec, cause):
    api.create(build.gpu_node("a"))

    (found,), _ = schedule(build.pod("p", **spec))

    assert found["node"] is None
    assert found["reason"].startswith("the API server would refuse it")
    assert cause in found["reason"]


def test_a_misspelt_field_is_named_and_a_missing_image_is_no_obstacle(api, schedule):
    api.create(build.gpu_node("a"))

    pods, notes = schedule(build.pod("typo", nodeSelectr={"a": "b"}), build.pod("bare", containers=[{}]))

    assert nodes(pods) == ["a", "a"]
    assert 'unknown field "spec.nodeSelectr"' in notes


def test_objects_that_come_with_the_pods_are_no_reason_to_refuse_them(api, schedule):
    api.create_all([build.node("a", cpu=1), build.pod("low", cpu=1, node="a")])
    database = build.deployment("db", 1, cpu=None) | {"kind": "StatefulSet"}
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    database["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [
        {"name": "data", "mountPath": "/data"}
    ]

    (urgent,), notes = schedule(
        build.priority_class("not-yet", 5), build.pod("p", priorityClassName="not-yet")
    )

    assert (urgent["victims"], OFFLINE in notes) == (["default/low"], True)
    assert schedule(database)[1] == ""


def test_each_role_of_a_gang_is_tried_and_needs_no_crd(api, schedule):
    api.create_all(build.gpu_nodes("ab"))

    pods, notes = schedule(workloads.leader_worker_set(2))

    assert (set(nodes(pods)), notes) == ({"a", "b"}, "")


def test_the_contexts_namespace_is_the_default(control_plane, api, namespace, saved):
    api.create_all([build.node("a"), build.pod("p", namespace=namespace), build.pod("p"), build.pod("old")])
    kubeconfig = control_plane.write_kubeconfig(namespace=namespace)

    def explained(*words):
        return answer("explain", *words, "--kubeconfig", kubeconfig)["pods"][0]["pod"]

    assert explained("p") == f"{namespace}/p"
    assert (explained("p", "-n", "default"), explained("old")) == ("default/p", "default/old")
    assert explained("-f", saved(build.with_metadata(build.pod("new"), namespace=None))) == f"{namespace}/new"
