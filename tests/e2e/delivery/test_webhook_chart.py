"""What the chart renders for the webhook, and that the real API server trusts each source of certificates."""

import base64

import pytest
import yaml

from extender.install.certificates import write_certificates
from extender.model.workloads.kinds import WORKLOAD_KINDS
from extender.server.webhook.routing import OPT_OUT
from tests.e2e.delivery.node import lead_to_loopback
from tests.e2e.delivery.support import NO_KEYS, Release, container_of, files_of, write_files
from tests.harness.builders import pod
from tests.harness.extender import Extender
from tests.harness.paths import ROOT
from tests.harness.process import Failed, free_port, run
from tests.harness.waiting import wait_until

NAME = "kube-extender"
CONFIGURATION = "MutatingWebhookConfiguration"
ON = {"enabled": True, "namespaces": ["ml"], "caBundle": "ours"}


def webhook_of(helm, **values):
    (only,) = helm.render(NO_KEYS | {"webhook": ON | values})[CONFIGURATION, f"{NAME}.{NAME}"]["webhooks"]
    return only


def test_it_is_off_by_default(helm):
    objects = helm.render(NO_KEYS)

    assert CONFIGURATION not in {kind for kind, _ in objects}
    assert not any("webhook" in word for word in container_of(objects["Deployment", NAME])["args"])


def test_it_is_shown_every_kind_that_people_write_and_that_we_can_read(helm):
    shown = {(rule["apiGroups"][0], name) for rule in webhook_of(helm)["rules"] for name in rule["resources"]}

    known = {(kind.api_group, kind.plural) for kind in WORKLOAD_KINDS}
    assert shown <= known
    assert {kind.api_group for kind in WORKLOAD_KINDS if kind.is_gang} <= {group for group, _ in shown}
    assert {plural for _, plural in known - shown} == {
        "replicationcontrollers",
        "replicasets",
        "deployments",
        "statefulsets",
    }


def test_the_chosen_namespaces_never_include_kube_system_or_one_that_opts_out(helm):
    always = [
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]},
        {"key": OPT_OUT[0], "operator": "NotIn", "values": [OPT_OUT[1]]},
    ]
    labelled = webhook_of(helm, namespaces=[], namespaceSelector={"matchLabels": {"gpus": "yes"}})

    assert webhook_of(helm, allNamespaces=True)["namespaceSelector"] == {"matchExpressions": always}
    assert labelled["namespaceSelector"] == {"matchLabels": {"gpus": "yes"}, "matchExpressions": always}


def test_its_port_is_open_in_the_network_policy_and_may_serve_the_built_in_scheduler(helm):
    values = {
        "webhook": ON | {"port": 9443},
        "scheduler": {"enabled": False},
        "builtInScheduler": {"enabled": True},
    }
    objects = helm.render(NO_KEYS | values)

    assert {"ports": [{"port": 9443, "protocol": "TCP"}]} in objects["NetworkPolicy", NAME]["spec"]["ingress"]
    assert "--webhook-scheduler=kube-extender-built-in" in container_of(objects["Deployment", NAME])["args"]


def test_an_upgrade_that_reuses_older_values_gets_the_same_defaults(helm):
    assert webhook_of(helm, port=None, timeoutSeconds=None) == webhook_of(helm)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"namespaces": []}, "needs webhook.namespaces"),
        ({"schedulerName": "absent"}, "webhook.schedulerName must name"),
        ({"caBundle": ""}, "webhook.caBundle"),
        ({"port": 8443}, "port"),
    ],
)
def test_a_mistake_in_its_values_is_refused_by_name(helm, values, cause):
    with pytest.raises(Failed, match=cause):
        webhook_of(helm, **values)


def by_helm(release, helm, api, values, certs):
    release.install(values)
    for side in ("server", "client"):
        write_files(certs / side, files_of(release.get("Secret", f"{NAME}-{side}-tls")))


def by_our_script(release, helm, api, values, certs):
    api.create_all(yaml.safe_load_all(run(ROOT / "certs/generate.sh", NAME, release.namespace, certs)))
    secrets = {side: f"{NAME}-{side}-tls" for side in ("server", "client")}
    release.install(values | {"tls": {"source": "existingSecret", "existingSecret": secrets}})


def by_cert_manager(release, helm, api, values, certs):
    """Its controller and its cainjector do not run here, so this does what each would."""
    objects = helm.render(values | {"tls": {"source": "certManager"}}, namespace=release.namespace)
    configuration = objects[CONFIGURATION, f"{NAME}.{release.namespace}"]
    namespace, name = configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].split("/")
    assert objects["Certificate", name]["metadata"]["namespace"] == namespace
    write_certificates(certs, objects["Certificate", name]["spec"]["dnsNames"])
    authority = base64.b64encode((certs / "server" / "ca.crt").read_bytes()).decode()
    configuration["webhooks"][0]["clientConfig"]["caBundle"] = authority
    api.create_all([objects["Service", f"{NAME}-webhook"], configuration])


@pytest.mark.parametrize("install", [by_helm, by_our_script, by_cert_manager], ids=lambda each: each.__name__)
def test_the_api_server_calls_it_with_each_source_of_certificates(
    install, helm, control_plane, api, tmp_path
):
    namespace, port, certs = install.__name__.replace("_", "-"), free_port(), tmp_path / "certs"
    values = {"webhook": {"enabled": True, "namespaces": [f"{namespace}-users"], "port": port}}
    trial = pod("trial", gpus=1, namespace=f"{namespace}-users")
    api.create({"kind": "Namespace", "metadata": {"name": f"{namespace}-users"}})

    def scheduler():
        path = f"/api/v1/namespaces/{namespace}-users/pods?dryRun=All"
        return api.request("POST", path, json=trial)["spec"]["schedulerName"]

    with Release(helm, control_plane, NAME, namespace) as release:
        install(release, helm, api, values, certs)
        lead_to_loopback(api, f"{NAME}-webhook", namespace)
        flags = "--no-cluster", f"--webhook-port={port}", "--client-name=kube-scheduler"
        with Extender(tmp_path / "serve.log", certs, *flags):
            wait_until(lambda: scheduler() == NAME, "the webhook to be called")
