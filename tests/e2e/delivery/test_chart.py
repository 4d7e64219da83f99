"""What the chart renders with no cluster."""

import contextlib
import socket

import pytest
import yaml

import extender
from extender.model.policy import read_policy
from tests.e2e.delivery.node import PROBES
from tests.e2e.delivery.support import (
    CHART,
    DRA_READING,
    NO_KEYS,
    by_name,
    container_of,
    files_of,
    picked,
    rights,
    write_files,
)
from tests.harness.certificates import handshake
from tests.harness.extender import Extender
from tests.harness.in_process.cli import scheduler_config_text
from tests.harness.paths import ROOT
from tests.harness.process import LOOPBACK, Failed

NAME = "kube-extender"
SCHEDULER = "kube-extender-scheduler"


def render(helm, values=None, **options):
    return helm.render(NO_KEYS | (values or {}), **options)


def test_the_chart_passes_lint_and_has_the_version_of_the_package(helm):
    helm("lint", "--strict", CHART)

    assert container_of(render(helm)["Deployment", NAME])["image"] == f"{NAME}:{extender.__version__}"


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ({}, ""),
        (
            {
                "name": "gpu",
                "weight": 7,
                "percentageOfNodesToScore": 0,
                "minCandidateNodesPercentage": 10,
                "timeoutSeconds": 20,
                "fullNodes": True,
                "ignorable": True,
                "noBind": True,
            },
            "--profile=gpu --weight=7 --percentage-of-nodes-to-score=0 --min-candidate-nodes-percentage=10 "
            f"--timeout-seconds=20 --full-nodes --ignorable --no-bind --lease-name={SCHEDULER}",
        ),
    ],
    ids=["defaults", "every setting changed"],
)
def test_the_scheduler_config_is_what_the_command_prints(helm, values, flags):
    rendered = render(helm, {"scheduler": values}, namespace="lab")["ConfigMap", SCHEDULER]["data"][
        "config.yaml"
    ]

    url = f"https://{NAME}.lab.svc:8443"
    printed = scheduler_config_text(f"--url={url}", "--lease-namespace=lab", *flags.split())
    assert yaml.safe_load(rendered) == yaml.safe_load(printed)


def test_extra_scheduler_config_is_merged_in_and_restarts_the_scheduler(helm):
    extra = {"leaderElection": {"leaseDuration": "30s"}}
    plain, changed = render(helm), render(helm, {"scheduler": {"extraConfig": extra}})

    election = yaml.safe_load(changed["ConfigMap", SCHEDULER]["data"]["config.yaml"])["leaderElection"]
    assert (election["leaseDuration"], election["resourceName"]) == ("30s", SCHEDULER)
    assert changed["Deployment", SCHEDULER] != plain["Deployment", SCHEDULER]


@pytest.mark.parametrize(
    ("cluster", "tag"),
    [
        ("v1.30.14-eks-113cf36", "v1.30.14"),
        ("v1.33.5-gke.1080000", "v1.33.5"),
        ("v1.35.0+k3s1", "v1.35.0"),
        ("v1.47.2", "v1.47.2"),
    ],
)
def test_the_scheduler_image_follows_the_cluster_version(helm, cluster, tag):
    container = container_of(render(helm, version=cluster)["Deployment", SCHEDULER])

    assert container["image"] == f"registry.k8s.io/kube-scheduler:{tag}"


@pytest.mark.parametrize(
    "tls", [{"source": "certManager"}, NO_KEYS["tls"]], ids=["cert-manager", "existing Secret"]
)
def test_rendering_for_gitops_is_identical_every_time_and_holds_no_key(helm, tls):
    first = helm.text({"tls": tls})

    assert helm.text({"tls": tls}) == first
    assert "Secret" not in {kind for kind, _ in by_name(first)}


def test_the_pods_mount_the_secrets_that_cert_manager_fills(helm):
    issuer = {"kind": "ClusterIssuer", "name": "ours"}
    objects = helm.render({"tls": {"source": "certManager", "certManager": {"issuerRef": issuer}}})

    assert "Issuer" not in {kind for kind, _ in objects}
    for deployment, side in [(NAME, "server"), (SCHEDULER, "client")]:
        certificate = objects["Certificate", f"{NAME}-{side}"]["spec"]
        volumes = objects["Deployment", deployment]["spec"]["template"]["spec"]["volumes"]
        assert {"name": "tls", "secret": {"secretName": certificate["secretName"]}} in volumes
        assert certificate["issuerRef"] == issuer


def test_the_plain_cert_manager_manifests_match_the_chart(helm):
    rendered = helm.render({"tls": {"source": "certManager"}})

    plain = by_name((ROOT / "certs/cert-manager.yaml").read_text())
    assert {key: obj["spec"] for key, obj in plain.items()} == {
        key: obj["spec"] for key, obj in rendered.items() if obj["apiVersion"].startswith("cert-manager.io/")
    }


def test_the_generated_certificate_covers_the_service_under_strict_checks(helm, tmp_path):
    name = "scheduler-extender"
    objects = helm.render({"fullnameOverride": name}, namespace="scheduler-lab")

    server, client = (
        write_files(tmp_path / side, files_of(objects["Secret", f"{name}-{side}-tls"]))
        for side in ("server", "client")
    )
    caller = handshake(server, client, "scheduler-extender.scheduler-lab.svc")
    assert f"--client-name={caller}" in container_of(objects["Deployment", name])["args"]
    assert objects["Service", name]["spec"]["ports"][0]["port"] == 8443


def test_policy_keys_reach_a_file_that_the_extender_reads(helm, tmp_path):
    policy = {"enforcement": "shadow", "gpu": {"defaultPolicy": "spread"}}
    policy |= {"gangs": {"enabled": False}, "queueing": {"holdAfter": 0}, "eviction": {"minRunTime": "5m"}}
    files = render(helm, {"policy": policy})["ConfigMap", f"{NAME}-policy"]["data"]

    read = read_policy(write_files(tmp_path, files) / "policy.yaml")
    assert (read.enforcement, read.gpu.default_policy) == ("shadow", "spread")
    assert (read.gangs.enabled, read.queueing.hold_after, read.eviction.min_run_time) == (False, 0, 300)


def test_the_pods_are_read_only_reachable_and_see_changes_to_their_files(helm):
    objects = render(helm)

    assert "--host=0.0.0.0" in container_of(objects["Deployment", NAME])["args"]
    for name in (NAME, SCHEDULER):
        container = container_of(objects["Deployment", name])
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert not any("subPath" in mount for mount in container["volumeMounts"])


def test_the_extender_may_read_dra_objects_and_never_write_them(helm):
    kinds = {resource for _, resource in DRA_READING}

    assert {right for right in rights(render(helm)) if right[1].partition("/")[0] in kinds} == DRA_READING


def test_the_service_cannot_set_a_flag_through_the_environment(helm):
    # The kubelet would give a Service named kube-extender the variable KUBE_EXTENDER_PORT.
    assert render(helm)["Deployment", NAME]["spec"]["template"]["spec"]["enableServiceLinks"] is False


def test_a_first_sync_that_never_ends_fails_only_readiness(helm, control_plane, certs, tmp_path):
    container = container_of(render(helm)["Deployment", NAME])
    paths = [container[probe]["httpGet"]["path"] for probe in PROBES]
    with socket.create_server((LOOPBACK, 0)) as silent:
        kubeconfig = control_plane.write_kubeconfig(server=f"https://{LOOPBACK}:{silent.getsockname()[1]}")
        with contextlib.closing(
            Extender(tmp_path / "serve.log", certs, "--kubeconfig", kubeconfig)
        ) as waiting:
            waiting.start(until=paths[0])

            assert [waiting.probe(path) for path in paths] == [200, 200, 503]


def test_each_selector_picks_the_pods_it_is_meant_for(helm):
    values = {"podLabels": {"team": "ml"}, "monitoring": {"serviceMonitor": {"enabled": True}}}
    objects = render(helm, values)
    pods = {name: objects["Deployment", name]["spec"]["template"] for name in (NAME, SCHEDULER)}
    services = {name: obj for (kind, name), obj in objects.items() if kind == "Service"}

    policy = objects["NetworkPolicy", NAME]["spec"]
    (caller,) = policy["ingress"][0]["from"]
    assert picked(policy["podSelector"]["matchLabels"], pods) == [NAME]
    assert picked(caller["podSelector"]["matchLabels"], pods) == [SCHEDULER]
    scraped = objects["ServiceMonitor", NAME]["spec"]["selector"]["matchLabels"]
    assert picked(scraped, services) == [f"{NAME}-metrics"]
    for name in pods:
        assert picked(objects["PodDisruptionBudget", name]["spec"]["selector"]["matchLabels"], pods) == [name]


def test_the_longest_release_name_still_gives_valid_names(helm):
    values = {"monitoring": {"dashboard": {"enabled": True}}}

    assert max(len(name) for kind, name in render(helm, values, release="r" * 53) if kind == "Service") <= 63


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicas": 3}, "replicas"),
        ({"scheduler": {"image": {"tags": "v1"}}}, "tags"),
        ({"mode": "decides"}, "mode"),
        ({"planAhead": {"enabled": "yes"}}, "planAhead"),
        ({"sharedGpus": {"enabled": True}, "scheduler": {"noBind": True}}, "needs the extender's bind"),
        ({"evictFor": ["jobs"]}, "evictFor"),
        ({"evictFor": ["shares"]}, "needs sharedGpus.enabled"),
        ({"policy": {"gangs": False}}, "policy.gangs"),
        ({"tls": {"source": "existingSecret"}}, "tls.existingSecret"),
        ({"scheduler": {"name": "default-scheduler"}}, "must not be named default-scheduler"),
    ],
)
def test_a_mistake_in_the_values_is_refused_by_name(helm, values, cause):
    with pytest.raises(Failed, match=cause):
        render(helm, values)
