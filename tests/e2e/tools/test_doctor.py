"""`doctor` against a real API server."""

import pytest

from extender.install.scheduler_config import SchedulerConfig
from extender.kube.client import KubeClient
from tests.e2e.delivery.support import NO_JOBS, Helm, Release
from tests.harness.builders import gpu_node, pod
from tests.harness.doctor import findings
from tests.harness.extender import Extender
from tests.harness.in_process.cli import answer, invoke
from tests.harness.process import LOOPBACK
from tests.harness.waiting import wait_until

NAME = "kube-extender"


@pytest.fixture
def doctor(control_plane):
    return lambda *flags: answer("doctor", "--kubeconfig", control_plane.kubeconfig, *flags)


@pytest.fixture
def release(request, tools, control_plane, api, tmp_path):
    api.create(gpu_node("a"))
    with Release(Helm(tools.path("helm"), tmp_path), control_plane, NAME, request.param) as release:
        yield release


def test_a_cluster_with_no_installation_is_a_fault(control_plane, api, doctor):
    api.create(gpu_node("a"))

    assert findings(doctor(), "fault") == "kube-extender is not installed in this cluster"
    assert invoke("doctor", "--kubeconfig", control_plane.kubeconfig).exit_code == 1


def test_a_scheduler_of_your_own_must_hold_its_lease(control_plane, api, doctor, saved):
    api.create(gpu_node("a"))
    config = SchedulerConfig(url=f"http://{LOOPBACK}:1", profile="own").document()
    flags = "--scheduler-config", saved(config)
    assert findings(doctor(*flags), "fault").endswith("nobody renews the Lease kube-system/own-scheduler")

    scheduler = control_plane.start_scheduler(config, kubeconfig=control_plane.kubeconfig)
    try:
        wait_until(lambda: "kube-scheduler leads" in findings(doctor(*flags), "ok"), "it to lead")
    finally:
        scheduler.kill()


def test_an_extender_that_kube_scheduler_never_calls_is_found_out(control_plane, api, certs, doctor):
    api.create(gpu_node("a"))
    with Extender(
        control_plane.new_path("extender", ".log"), certs, "--kubeconfig", control_plane.kubeconfig
    ) as served:
        flags = "--ops-url", served.ops_url
        forgetful = served.scheduler_config() | {"extenders": []}
        for name, config, called in ("first", forgetful, False), ("second", served.scheduler_config(), True):
            scheduler = control_plane.start_scheduler(config)
            try:
                api.create(pod(name, gpus=1, schedulerName=NAME))
                api.wait_bound(name)
            finally:
                scheduler.kill()
            assert ("no call has arrived" in findings(doctor(*flags), "fault")) != called
            assert invoke("doctor", "--kubeconfig", control_plane.kubeconfig, *flags).exit_code == (
                not called
            )


@pytest.mark.parametrize("release", ["examined"], indirect=True)
def test_the_chart_passes_until_parts_of_it_are_broken(release, control_plane, api, doctor):
    where = release.namespace
    release.install({"sharedGpus": {"enabled": True, "preemption": True}})
    report = doctor("-n", where)
    down = [name for name, found in report["checks"].items() if found[0]["status"] == "fault"]
    assert down == ["scheduler", "service", "calls"]
    assert findings(report, "warning") == findings(report, "unchecked") == ""

    rules = api.get("ClusterRole", f"{NAME}:{where}")["rules"]
    kept = [rule for rule in rules if rule["resources"] != ["pods/binding"]]
    api.patch("ClusterRole", f"{NAME}:{where}", {"rules": kept})
    api.delete("Secret", f"{NAME}-client-tls", where)
    text = release.get("ConfigMap", f"{NAME}-scheduler")["data"]["config.yaml"].replace(
        "weight: 100", "weight: 2"
    )
    api.patch("ConfigMap", f"{NAME}-scheduler", {"data": {"config.yaml": text}}, where)
    api.delete("ConfigMap", f"{NAME}-policy", where)
    report = doctor("-n", where)
    faults = findings(report, "fault")
    assert "a new pod of the extender would not start" in faults
    assert f"{where}/{NAME} may not create pods/binding\n" in faults
    assert f'"{NAME}-client-tls" not found' in faults
    assert "weight 2," in faults

    # The extender's own account may read pods and nodes, but no Secret and no Deployment.
    limited = control_plane.write_kubeconfig(token=api.token_for(NAME, where))
    report = answer("doctor", "--kubeconfig", limited, "--service-account", f"{where}/{NAME}")
    assert findings(report, "fault") == ""
    assert len(findings(report, "unchecked").splitlines()) == 5


@pytest.mark.parametrize("release", ["jobs"], indirect=True)
def test_what_gangs_and_held_room_lack_is_a_warning_until_they_evict(release, api, doctor, saved):
    where = release.namespace

    def report(*flags):
        return doctor("-n", where, *flags)

    release.install()
    assert findings(report(), "warning") == ""
    other = SchedulerConfig(url=f"https://{NAME}.{where}.svc:8443", profile="batch").document()
    flags = "--scheduler-config", saved(other)
    assert "--behind-scheduler does not name batch," in findings(report(*flags), "warning")

    # The rights of release 0.1.0.
    rules = api.get("ClusterRole", f"{NAME}:{where}")["rules"]
    kept = [rule for rule in rules if rule["resources"] not in (["nodes"], ["events"])]
    api.patch("ClusterRole", f"{NAME}:{where}", {"rules": kept})
    wait_until(lambda: findings(report(), "warning"), "the rights to be withdrawn")
    warnings = findings(report(), "warning")
    assert "may not patch nodes, so held room is lost on a restart" in warnings
    assert "may not create events, so no Event" in warnings
    assert findings(report(*flags, "--config", saved(NO_JOBS)), "warning") == ""

    template = release.get("Deployment", NAME)["spec"]["template"]
    template["spec"]["containers"][0]["args"].append("--evict-for=gangs")
    api.patch("Deployment", NAME, {"spec": {"template": template}}, where)
    evicting = report()
    assert "may not create pods/eviction, patch nodes, create events\n" in findings(evicting, "fault")
    assert "patch nodes" not in findings(evicting, "warning")


@pytest.mark.parametrize("release", ["ahead"], indirect=True)
def test_planning_ahead_needs_its_right_and_the_preempt_verb(release, api, doctor, saved):
    where = release.namespace
    release.install()
    config = SchedulerConfig(url=f"https://{NAME}.{where}.svc:8443").document()
    del config["extenders"][0]["preemptVerb"]
    config["extenders"].append({"urlPrefix": "https://another"})

    report = doctor("-n", where, "--scheduler-config", saved(config))
    assert "a nomination of --plan-ahead can make another pod evict" in findings(report, "fault")
    assert "without the scores of the other extenders" in findings(report, "warning")

    rules = api.get("ClusterRole", f"{NAME}:{where}")["rules"]
    kept = [rule for rule in rules if rule["resources"] != ["pods/status"]]
    api.patch("ClusterRole", f"{NAME}:{where}", {"rules": kept})
    wait_until(lambda: "may not patch pods/status" in findings(doctor("-n", where), "fault"), "the fault")


@pytest.mark.parametrize("release", ["proxied"], indirect=True)
def test_calls_are_read_from_each_running_pod(release, api, doctor, monkeypatch):
    release.install()
    template = release.get("Deployment", NAME)["spec"]["template"]
    for name in "one", "two":
        metadata = template["metadata"] | {"name": name, "namespace": release.namespace}
        api.create({"kind": "Pod", "metadata": metadata, "spec": template["spec"]})
        api.mark_ready(name, release.namespace)
    # The pods have no address, so the real proxy fails.
    assert "cannot reach the pods" in findings(doctor("-n", release.namespace), "unchecked")

    pages = {}

    async def read_text(_client, path, _seconds):
        name = path.removeprefix("/api/v1/namespaces/proxied/pods/").removesuffix(":8080/proxy/metrics")
        leader, last = pages[name]
        return f"kube_extender_leader {leader}\nkube_extender_last_request_timestamp_seconds {last}\n"

    monkeypatch.setattr(KubeClient, "read_text", read_text)
    for second, status in ((0, 0), "unchecked"), ((1, 0), "fault"), ((1, 1.7e9), "ok"):
        pages |= {"one": (0, 0), "two": second}
        assert doctor("-n", release.namespace)["checks"]["calls"][0]["status"] == status
