"""The chart with its webhook on, running on the real control plane."""

import json
import ssl
import subprocess

import httpx
import pytest

from tests.e2e.delivery.installation import SMALL_CARD_REFUSED, running_chart
from tests.harness import builders as build
from tests.harness import dra_builders as dra
from tests.harness.in_process.cli import answer
from tests.harness.process import LOOPBACK, clean_environment

NAME = "kube-extender"
CHOSEN = "chosen"  # the release is in it too
IGNORED = {"kube-extender.io/webhook": "ignore"}


@pytest.fixture(scope="module")
def installed(helm, control_plane):
    nodes = [
        build.gpu_node("small-cards", card="T4", cpu=256),
        build.gpu_node("large-cards", gpus=16, cpu=16),
    ]
    with (
        running_chart(control_plane, nodes, NAME, CHOSEN) as installation,
        installation.as_release(helm, NAME) as release,
    ):
        api = installation.api
        # With this, the release's own pods would be sent to the scheduler that they have to start.
        values = {"podAnnotations": {"kube-extender.io/gang-size": "1"}}
        api.create_all([build.namespace("ml-team"), build.namespace("opted-out", **IGNORED)])
        namespaces = ["ml-team", "opted-out", "kube-system", CHOSEN]
        release.install(
            values
            | {"webhook": {"enabled": True, "namespaces": namespaces, "port": installation.webhook.port}}
        )
        installation.webhook.take_the_api_servers_calls()
        installation.settle()
        yield installation


def job(name, **options):
    template = build.deployment(name, 1, restartPolicy="Never", **options)["spec"]["template"]
    metadata = {"name": name, "namespace": "ml-team"}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}


def placed(installed, app):
    """The scheduler and the node of that workload's one pod."""

    def bound():
        pods = installed.api.list(
            "Pod", "ml-team", labelSelector=f"app={app}", fieldSelector="spec.nodeName!="
        )
        return pods and (pods[0]["spec"]["schedulerName"], pods[0]["spec"]["nodeName"])

    return installed.kubelet.until(bound, f"the pod of {app} to be bound")


def scheduler_of(installed, pod):
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods?dryRun=All"
    return installed.api.request("POST", path, json=pod)["spec"]["schedulerName"]


def test_an_unedited_deployment_and_job_are_placed_by_us(installed):
    picky = {"gpus": 1, "cpu": 1, "annotations": SMALL_CARD_REFUSED}
    installed.api.create_all(
        [build.deployment("chat", 1, namespace="ml-team", **picky), job("train", **picky)]
    )

    assert placed(installed, "chat") == placed(installed, "train") == (NAME, "large-cards")


@pytest.mark.parametrize(
    "options",
    [
        {"namespace": "default"},
        {"namespace": "opted-out"},
        {"namespace": "kube-system"},
        {"namespace": "ml-team", "labels": IGNORED},
    ],
    ids=str,
)
def test_a_gpu_pod_that_was_not_chosen_is_left_alone(installed, options):
    assert scheduler_of(installed, build.pod("p", gpus=1, **options)) == "default-scheduler"


def test_so_are_the_releases_own_pods_but_not_their_neighbours(installed):
    template = installed.get("Deployment")["spec"]["template"]
    own = {"metadata": template["metadata"] | {"name": "p", "namespace": CHOSEN}, "spec": template["spec"]}
    own = build.owned(own, "extender")

    assert scheduler_of(installed, own) == "default-scheduler"
    assert scheduler_of(installed, build.with_metadata(own, labels={})) == NAME


def test_a_pod_with_only_a_claim_is_placed_by_us(needs_dra, installed):
    api = installed.api
    api.create(build.node("dra"))
    api.create_all(
        [dra.device_class(), dra.nvidia_slice("dra", cards=1), dra.claim("one", namespace="ml-team")]
    )

    api.create(dra.claiming(build.pod("claims", namespace="ml-team", labels={"app": "claims"}), claim="one"))

    assert placed(installed, "claims") == (NAME, "dra")


@pytest.mark.parametrize(
    ("labels", "scheduler"), [({}, NAME), (IGNORED, "default-scheduler")], ids=["ours", "another's"]
)
def test_a_gang_waits_for_its_launcher_whichever_scheduler_binds_it(installed, labels, scheduler):
    api, name = installed.api, f"mpi-{len(labels)}"
    *workers, launcher = build.gang(name, 3, gpus=1, namespace="ml-team")
    launcher["spec"]["containers"] = [build.container()]
    launcher["metadata"]["labels"] |= labels | {"app": name}
    api.create_all(workers)
    api.wait_refused(f"{name}-0", "has 3 pods", "ml-team")

    api.create(launcher)

    assert placed(installed, name)[0] == scheduler
    assert all(installed.node_of(f"{name}-{n}", "ml-team") for n in range(2))


def test_kubectl_apply_warns_of_a_misspelt_key_and_an_unreadable_value(installed):
    mistaken = build.deployment(
        "typo", 0, namespace="ml-team", **build.annotations(gpu_model="H100", gang_size="two")
    )
    plane = installed.plane
    command = [
        plane.tools.path("kubectl"),
        f"--kubeconfig={plane.kubeconfig}",
        f"--cache-dir={plane.new_path('cache')}",
    ]

    done = subprocess.run(
        [*command, "apply", "--validate=false", "-f", "-"],
        input=json.dumps(mistaken),
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )

    assert "did you mean kube-extender.io/gpu-models?" in done.stderr
    assert "expected a number of pods such as 16, got 'two'" in done.stderr


def test_every_replica_serves_it_and_only_the_verbs_need_a_certificate(installed):
    review = {"request": {"uid": "1", "object": build.pod("p", gpus=1)}}
    authority = installed.kubelet.mount({"secret": {"secretName": f"{NAME}-server-tls"}}) / "ca.crt"
    with httpx.Client(verify=ssl.create_default_context(cafile=authority), trust_env=False) as anonymous:
        for replica in map(installed.kubelet.pods.get, installed.replicas()):
            webhook, verbs = (f"https://{LOOPBACK}:{replica.port(name)}" for name in ("webhook", "verbs"))

            assert "patch" in anonymous.post(f"{webhook}/mutate", json=review).json()["response"]
            assert anonymous.post(f"{webhook}/bind", json={}).status_code == 404
            with pytest.raises(httpx.TransportError):
                anonymous.post(f"{verbs}/bind", json={})


def test_a_what_if_says_which_pods_would_not_come_to_us(installed, saved):
    pods = [build.pod(namespace, gpus=1, namespace=namespace) for namespace in ("ml-team", "default")]

    (note,) = answer("schedule", "--kubeconfig", installed.plane.kubeconfig, "-f", saved(*pods))["notes"]

    assert note.startswith(
        "pod/default: judged as if kube-extender placed it, but it would go to default-scheduler"
    )


def test_with_every_extender_pod_down_pods_run_on_the_default_scheduler(installed):
    installed.api.patch("Deployment", NAME, {"spec": {"replicas": 0}}, CHOSEN)
    installed.settle()

    installed.api.create_all([build.deployment("later", 1, namespace="ml-team", gpus=1), job("last", gpus=1)])

    assert placed(installed, "later")[0] == placed(installed, "last")[0] == "default-scheduler"
