"""A working installation is broken in one way at a time, and `doctor` names each and exits with 1."""

import contextlib
import json
import signal
import time

import pytest

from tests.e2e.delivery.installation import running_chart
from tests.harness import builders as build
from tests.harness.doctor import findings
from tests.harness.in_process.cli import answer, invoke
from tests.harness.process import LOOPBACK, free_port
from tests.harness.waiting import wait_until

NAME = "kube-extender"
WHERE = "ailing"
SCHEDULER = f"{NAME}-scheduler"
VALUES = {
    "sharedGpus": {"enabled": True, "preemption": True},
    "policy": {
        "gangs": {"enabled": False},
        "queueing": {"holdAfter": "never"},
        "gpu": {"defaultPolicy": "spread"},
    },
    "nodePool": "pool=ours",
    "scheduler": {"replicaCount": 1},
    "rebalancer": {"enabled": True, "apply": True, "existingConfigMap": "moves"},
}


@pytest.fixture(scope="module")
def installed(helm, control_plane):
    nodes = [*build.gpu_nodes("ab", labels={"pool": "ours"}), build.gpu_node("elsewhere")]
    with (
        running_chart(control_plane, nodes, NAME, WHERE) as installation,
        installation.as_release(helm, NAME) as release,
    ):
        installation.api.create(build.namespace("routed"))
        webhook = {"enabled": True, "namespaces": ["routed"], "port": installation.webhook.port}
        release.install(VALUES | {"webhook": webhook})
        installation.webhook.take_the_api_servers_calls()
        installation.settle()
        installation.submit("first")
        installation.node_of("first")
        yield installation


@pytest.fixture
def doctor(installed):
    """Gives the faults. The API server cannot reach a pod here, so the leader's ops port is given by hand."""
    (leader,) = installed.leaders()
    ops = f"--ops-url=http://{LOOPBACK}:{installed.kubelet.pods[leader].port('ops')}"

    def run(status="fault"):
        result = invoke("doctor", "--kubeconfig", installed.plane.kubeconfig, ops, "--json")
        report = json.loads(result.stdout)
        assert result.exit_code == bool(findings(report, "fault"))
        return findings(report, status)

    installed.kubelet.until(lambda: run() == "", run, timeout=30)
    return run


@contextlib.contextmanager
def changed(installed, kind, name, part, change, namespace=WHERE):
    """`change` gives the new value of one top-level part of the object."""
    api = installed.api
    before = api.get(kind, name, namespace)[part]
    api.patch(kind, name, {part: change(json.loads(json.dumps(before)))}, namespace)
    try:
        yield
    finally:
        api.patch(kind, name, {part: before}, namespace)


def test_while_it_works_every_check_is_ok(doctor):
    assert doctor("warning") == doctor("unchecked") == ""
    assert len(doctor("ok").splitlines()) == 12


def test_the_tools_judge_by_the_releases_policy_and_node_pool(installed, saved):
    installed.api.create(build.pod("busy", gpus=7, node="elsewhere"))
    words = "explain", "--kubeconfig", installed.plane.kubeconfig, "-f", saved(build.pod("next", gpus=1))

    def verdict(*flags):
        (found,) = answer(*words, *flags)["pods"]
        return found["nodes"], found["node"]

    taken = installed.node_of("first")
    (idle,) = set("ab") - {taken}
    assert verdict() == verdict("--release", f"{WHERE}/{NAME}") == (2, idle)
    assert verdict("--config", saved({"kind": "Policy"})) == (2, taken)
    assert verdict("--no-release") == (3, "elsewhere")
    assert f"policy and flags of release {WHERE}/{NAME}, whose nodes are pool=ours" in invoke(*words).stderr
    saved_cluster = answer("snapshot", "--kubeconfig", installed.plane.kubeconfig)["items"]
    assert sum(each["kind"] == "Node" for each in saved_cluster) == 3
    installed.api.delete("Pod", "busy")


def test_an_account_that_cannot_see_the_release_is_told_so(installed):
    limited = installed.plane.write_kubeconfig(token=installed.api.token_for(NAME, WHERE))

    result = invoke("top", "--kubeconfig", limited)

    assert result.exit_code == 0
    assert "you may not list Deployments to find the installed release" in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("- nvidia.com/priority", "- nvidia.com/gpu", "ignores nvidia.com/gpu, so nobody counts free GPUs"),
        (
            "extenders:\n",
            "extenders:\n- {urlPrefix: 'http://a', bindVerb: bind}\n",
            "only one extender may have a bindVerb",
        ),
        ("client/ca.crt", "client/ca.pem", "there is no file '/etc/extender-client/ca.pem'"),
        (".svc:8443", ".svc:8444", "dials port 8444"),
        (f"{SCHEDULER}\n  resourceNamespace: {WHERE}", "kube-scheduler", "the two share one Lease"),
    ],
    ids=lambda text: text[:20],
)
def test_a_configuration_that_cannot_work(installed, doctor, old, new, fault):
    def edit(data):
        assert old in data["config.yaml"]
        return {"config.yaml": data["config.yaml"].replace(old, new)}

    with changed(installed, "ConfigMap", SCHEDULER, "data", edit):
        assert fault in doctor()


@pytest.mark.parametrize(
    ("role", "resource", "fault"),
    [
        (f"{NAME}:{WHERE}", "events", f"{WHERE}/{NAME} may not create events"),
        (f"{NAME}:{WHERE}:rebalancer", "pods/eviction", f"{NAME}-rebalancer may not create pods/eviction"),
    ],
    ids=["Events of share preemption", "the rebalancer's"],
)
def test_a_missing_right(installed, doctor, role, resource, fault):
    with changed(
        installed,
        "ClusterRole",
        role,
        "rules",
        lambda rules: [r for r in rules if resource not in r["resources"]],
    ):
        installed.kubelet.until(lambda: fault in doctor(), doctor, timeout=30)


@pytest.mark.parametrize(
    ("selector", "fault"),
    [
        ({"kube-extender.io/leader": "another"}, "has no leader behind it"),
        ({"kube-extender.io/leader": None}, "also selects standbys"),
    ],
)
def test_a_service_that_does_not_lead_to_the_leader(installed, doctor, selector, fault):
    with changed(installed, "Service", NAME, "spec", lambda _: {"selector": selector}):
        assert fault in doctor()


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda client: client.pop("caBundle"), "has no caBundle"),
        (
            lambda client: client["service"].update(port=free_port()),
            "a GPU pod in routed would go to default-scheduler",
        ),
    ],
    ids=["no CA", "out of reach"],
)
def test_a_webhook_that_fails_open(installed, doctor, change, fault):
    def edit(webhooks):
        change(webhooks[0]["clientConfig"])
        return webhooks

    with changed(installed, "MutatingWebhookConfiguration", f"{NAME}.{WHERE}", "webhooks", edit):
        installed.kubelet.until(lambda: fault in doctor(), doctor, timeout=30)


def test_pods_that_bypass_us_or_wait_for_nobody(installed, doctor):
    installed.api.create(build.pod("stray", gpus=1, node="a"))
    assert (doctor(), doctor("warning")) == (
        "",
        "1 GPU pod(s) bypass the extender, through default-scheduler: default/stray",
    )

    installed.api.create(build.pod("lost", schedulerName="kube-extnder"))
    assert (
        doctor() == "1 pod(s) wait for the scheduler kube-extnder, which does not seem to exist: default/lost"
    )
    for name in ("stray", "lost"):
        installed.api.delete("Pod", name)


def test_binds_that_admission_denies(installed, doctor):
    api, group = installed.api, "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "false", "message": "no binds today"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": "deny", "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        api.create({"apiVersion": group, "kind": kind, "metadata": {"name": "deny"}, "spec": spec})
    time.sleep(2)  # the API server compiles its policies once a second
    installed.submit("denied")

    installed.kubelet.until(lambda: "no binds today" in doctor(), doctor, timeout=30)
    for words in ((), ("denied",)):
        found = answer("explain", *words, "--kubeconfig", installed.plane.kubeconfig)
        assert "no binds today" in json.dumps(found)
    api.delete("Pod", "denied")
    for kind in specs:
        api.delete(kind, "deny")


def test_a_node_pool_that_matches_no_node(installed, doctor):
    with contextlib.ExitStack() as stack:
        for name in "ab":
            installed.api.patch("Node", name, {"metadata": {"labels": {"pool": "oars"}}})
            stack.callback(installed.api.patch, "Node", name, {"metadata": {"labels": {"pool": "ours"}}})
        assert "nodePool matches none of the 3 nodes" in doctor()


def test_a_webhook_for_a_misspelt_namespace(installed, doctor):
    def edit(webhooks):
        expressions = webhooks[0]["namespaceSelector"]["matchExpressions"]
        next(each for each in expressions if each["operator"] == "In")["values"].append("reserch")
        return webhooks

    with changed(installed, "MutatingWebhookConfiguration", f"{NAME}.{WHERE}", "webhooks", edit):
        assert doctor("warning") == "the webhook is set for namespaces that do not exist: reserch"


def test_a_scheduler_that_does_not_lead_and_then_does_not_run(installed, doctor):
    (name,) = (each for each in installed.kubelet.pods if each.startswith(SCHEDULER))
    frozen = installed.kubelet.pods[name].process
    frozen.signal(signal.SIGSTOP)

    def lapsed():  # sooner than by waiting
        installed.api.patch("Lease", SCHEDULER, {"spec": {"leaseDurationSeconds": 1}}, WHERE)
        return doctor() == f"kube-scheduler is not leading: nobody renews the Lease {WHERE}/{SCHEDULER}"

    installed.kubelet.until(lapsed, doctor, timeout=30)
    frozen.signal(signal.SIGCONT)

    with changed(installed, "Deployment", SCHEDULER, "spec", lambda _: {"replicas": 0}):
        wait_until(
            lambda: "deletionTimestamp" in installed.api.get("Pod", name, WHERE)["metadata"], "its pod to go"
        )
        assert doctor() == f"kube-scheduler is not running: no pod of {SCHEDULER} is Ready"
    installed.settle()
