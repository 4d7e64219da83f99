"""`helm install` and `helm upgrade` against the real API server."""

import asyncio
import itertools
import textwrap

import pytest
import yaml

from extender.inspection.release import find_release
from extender.kube.read_once import connected
from tests.e2e.delivery.support import NO_KEYS, Release, container_of, files_of, write_files
from tests.harness.api import path_of
from tests.harness.certificates import handshake, hosts_of
from tests.harness.waiting import wait_until

NAME = "kube-extender"
_serial = itertools.count()


@pytest.fixture
def release(helm, control_plane, api):
    with Release(helm, control_plane, NAME, f"release-{next(_serial)}") as release:
        yield release


def secrets_of(release):
    return {
        part: files_of(release.get("Secret", f"{NAME}-{part}")) for part in ("ca", "server-tls", "client-tls")
    }


def make_due(api, secret):
    """Backdate a leaf. This writes as helm, which would refuse to overwrite another manager's field."""
    metadata = {key: secret["metadata"][key] for key in ("name", "namespace", "labels", "annotations")}
    metadata["annotations"]["kube-extender.io/renew-after"] = "1"
    api.request(
        "PATCH",
        path_of("Secret", metadata["namespace"], metadata["name"]),
        params={"fieldManager": "helm", "force": "true"},
        headers={"Content-Type": "application/apply-patch+yaml"},
        json=secret | {"metadata": metadata},
    )


def may(api, release, account, verb, resource, group="", **attributes):
    resource, _, subresource = resource.partition("/")
    spec = {
        "user": f"system:serviceaccount:{release.namespace}:{account}",
        "resourceAttributes": {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        | attributes,
    }
    review = api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", json={"spec": spec})
    return review["status"]["allowed"]


def test_an_upgrade_keeps_the_certificates_and_a_new_policy_restarts_nothing(release):
    release.install()
    secrets = secrets_of(release)

    release.upgrade({"policy": {"enforcement": "shadow"}})

    assert secrets_of(release) == secrets
    assert "shadow" in release.get("ConfigMap", f"{NAME}-policy")["data"]["policy.yaml"]
    for name in (NAME, f"{NAME}-scheduler"):
        assert release.get("Deployment", name)["metadata"]["generation"] == 1


def test_an_upgrade_reissues_a_leaf_that_is_ageing_or_lacks_a_host_under_the_same_ca(release, api, tmp_path):
    release.install()
    before = secrets_of(release)
    make_due(api, release.get("Secret", f"{NAME}-client-tls"))

    release.upgrade({"tls": {"extraHosts": ["extender.example.com", "2001:db8::1"]}})

    after = secrets_of(release)
    assert after["ca"] == before["ca"]
    assert after["client-tls"]["tls.crt"] != before["client-tls"]["tls.crt"]
    assert "2001:db8::1" in hosts_of(after["server-tls"]["tls.crt"])
    server = write_files(tmp_path / "server", after["server-tls"])
    old_client = write_files(tmp_path / "client", before["client-tls"])
    assert handshake(server, old_client, "extender.example.com") == "kube-scheduler"


def test_the_notes_show_a_pod_that_the_api_server_accepts(release, api):
    notes = release.install(NO_KEYS | {"scheduler": {"name": "gpu-pool"}}).partition("NOTES:")[2]

    (example,) = (part for part in notes.split("\n\n") if "kind: Pod" in part)
    assert api.create(yaml.safe_load(textwrap.dedent(example)))["spec"]["schedulerName"] == "gpu-pool"


def test_the_extender_has_no_rights_beyond_its_work(release, api):
    release.install(NO_KEYS)
    lease = {"resource": "leases", "group": "coordination.k8s.io"}
    wait_until(lambda: may(api, release, NAME, "create", "pods/binding"), "the binding to take effect")

    assert may(api, release, NAME, "update", **lease, namespace=release.namespace, name=NAME)
    assert not may(
        api, release, NAME, "update", **lease, namespace=release.namespace, name=f"{NAME}-scheduler"
    )
    assert not may(api, release, NAME, "create", **lease, namespace="kube-system")
    for verb, resource in [
        ("get", "secrets"),
        ("create", "pods"),
        ("delete", "pods"),
        ("create", "pods/eviction"),
        ("update", "nodes"),
    ]:
        assert not may(api, release, NAME, verb, resource, namespace=release.namespace), (verb, resource)


def test_the_scheduler_may_read_whatever_the_stock_scheduler_of_this_version_may(release, api):
    release.install(NO_KEYS)
    account = f"{NAME}-scheduler"
    stock_roles = [
        api.get("ClusterRole", binding["roleRef"]["name"])
        for binding in api.list("ClusterRoleBinding")
        if any(subject["name"] == "system:kube-scheduler" for subject in binding.get("subjects") or [])
    ]
    watched = {
        (resource, group)
        for role in stock_roles
        for rule in role["rules"]
        if "watch" in rule["verbs"] and "resourceNames" not in rule
        for resource, group in itertools.product(rule["resources"], rule["apiGroups"])
    }
    assert ("storageclasses", "storage.k8s.io") in watched

    wait_until(
        lambda: all(may(api, release, account, "watch", *kind) for kind in watched),
        lambda: f"the right to watch {[k for k in watched if not may(api, release, account, 'watch', *k)]}",
        timeout=10,
    )


def test_two_releases_of_one_name_can_serve_two_pools(helm, control_plane, release):
    release.install(NO_KEYS | {"nodePool": "pool=a", "scheduler": {"name": "pool-a"}})

    with Release(helm, control_plane, NAME, f"{release.namespace}-b") as other:
        other.install(NO_KEYS | {"nodePool": "pool in (b, c),!spare", "scheduler": {"name": "pool-b"}})

        assert "--node-selector=pool in (b, c),!spare" in container_of(other.get("Deployment", NAME))["args"]


def test_the_rebalancer_may_read_one_secret_and_doctor_still_finds_the_extender(release, api, control_plane):
    rebalancer = {"kind": "Deployment", "existingConfigMap": "ours", "tokenSecret": "kube-system/token"}
    release.install(NO_KEYS | {"rebalancer": {"enabled": True} | rebalancer})

    def may_read(namespace, name):
        return may(api, release, f"{NAME}-rebalancer", "get", "secrets", namespace=namespace, name=name)

    async def found():
        async with connected(control_plane.kubeconfig) as client:
            return await find_release(client, release.namespace, "")

    wait_until(lambda: may_read("kube-system", "token"), "the binding to take effect")
    assert not may_read("kube-system", "other")
    assert not may_read(release.namespace, "token")
    assert asyncio.run(found()).extender.name == NAME
