"""`doctor` on files, and on a running extender."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from extender.inspection.doctor.certificates import FILES, Expected, check_certificates
from extender.install.certificates import write_certificates
from extender.install.scheduler_config import SchedulerConfig
from extender.model.errors import InvalidInput
from tests.harness.builders import GPU, annotations, gpu_node, node, pod
from tests.harness.doctor import findings
from tests.harness.in_process.cli import answer, invoke
from tests.harness.process import free_port

URL = "https://kube-extender.kube-extender.svc:8443"


def config(entry=None, **settings):
    document = SchedulerConfig(**{"url": URL} | settings).document()
    document["extenders"][0] |= entry or {}
    return document


@pytest.fixture
def cluster(saved):
    return saved(gpu_node("a"), pod("picky", gpus=1, **annotations(gpu_models="A100")))


def test_what_a_snapshot_cannot_show_is_unchecked_and_no_fault(cluster):
    checks = answer("doctor", "--snapshot", cluster)["checks"]
    assert [name for name, (only,) in checks.items() if only["status"] != "unchecked"] == ["gpu-labels"]
    assert invoke("doctor", "--snapshot", cluster).exit_code == 0


def test_nodes_that_do_not_describe_their_cards_are_named(saved):
    cluster = saved(gpu_node("good"), node("bare", resources={GPU: 1}), gpu_node("no-plugin", gpus=0))
    report = answer("doctor", "--snapshot", cluster)
    assert findings(report, "fault").count("avoid them: bare") == 2
    assert "no allocatable GPU: no-plugin" in findings(report, "warning")
    assert invoke("doctor", "--snapshot", cluster).exit_code == 1


@pytest.mark.parametrize("settings", [{}, {"profile": "default-scheduler", "gpu_pods_only": True}])
def test_a_recommended_configuration_passes(cluster, saved, settings):
    report = answer("doctor", "--snapshot", cluster, "--scheduler-config", saved(config(**settings)))
    assert [each["status"] for each in report["checks"]["scheduler-config"]] == ["ok"]


@pytest.mark.parametrize(
    ("document", "status", "text"),
    [
        (config({"tlsConfig": {"certFile": "c"}}), "fault", "no CA"),
        (config({"tlsConfig": {"caFile": "c"}}), "fault", "no client certificate"),
        (config(ignorable=True), "fault", "1 pod(s) have: default/picky"),
        (config(weight=1), "fault", "weight 1,"),
        (config(weight=50), "warning", "weight 50,"),
        (config(profile="default-scheduler"), "fault", "self-deadlock"),
        (config(profile="default-scheduler", url="https://127.0.0.1:1"), "warning", "self-deadlock"),
        (config(full_nodes=True), "warning", "nodeCacheCapable"),
        (config(percentage_of_nodes_to_score=0), "warning", "sample"),
        (config({"filterVerb": None}), "fault", "filter is never called"),
        (config({"preemptVerb": None}), "warning", "evicted for a gang that cannot start"),
        (config({"bindVerb": "binding"}), "fault", "every call to /binding fails"),
        (config({"weight": "high"}), "fault", "cannot work with this file: extenders.0.weight"),
        (config({"httpTimeout": "5ms"}), "fault", "httpTimeout is under a second"),
        (config({"managedResources": [{"name": "nvidia.com/gpus"}]}), "fault", "that is no GPU resource"),
        (config({"urlPrefix": "x"}), "fault", "URL"),
        (config() | {"leaderElection": {"retryPeriod": "9s"}}, "fault", "1.2 times retryPeriod"),
        (config() | {"leaderElection": {}}, "warning", "shares the Lease"),
        (config() | {"extenders": None}, "fault", "no entry"),
        (config() | {"apiVersion": "kubescheduler.config.k8s.io/v1beta3"}, "fault", "apiVersion"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_risky_configuration_is_reported(cluster, saved, document, status, text):
    assert text in findings(
        answer("doctor", "--snapshot", cluster, "--scheduler-config", saved(document)), status
    )


def test_without_gangs_the_preempt_verb_is_not_missed(cluster, saved):
    policy, without = saved({"gangs": {"enabled": False}}), saved(config({"preemptVerb": None}))
    report = answer("doctor", "--snapshot", cluster, "--config", policy, "--scheduler-config", without)
    assert [each["status"] for each in report["checks"]["scheduler-config"]] == ["ok"]


@pytest.mark.parametrize("ignored", [True, False])
def test_shares_must_be_ignored_by_kube_scheduler(cluster, saved, ignored):
    flags = "--shared-gpus", "--scheduler-config", saved(config(shared_gpus=ignored))
    assert (
        "refuses every share" in findings(answer("doctor", "--snapshot", cluster, *flags), "fault")
    ) != ignored


def test_a_file_that_holds_no_configuration_is_an_error(cluster, saved):
    with pytest.raises(InvalidInput, match="found 0"):
        invoke("doctor", "--snapshot", cluster, "--scheduler-config", saved(node("a")))


def test_the_configuration_is_found_in_its_config_map(cluster, saved):
    wrapped = {"kind": "ConfigMap", "metadata": {}, "data": {"config.yaml": yaml.safe_dump(config(weight=1))}}
    report = answer("doctor", "--snapshot", cluster, "--scheduler-config", saved([node("a"), wrapped]))
    assert "weight 1," in findings(report, "fault")


def with_profile(**parts):
    return config() | {"profiles": [{"schedulerName": "kube-extender"} | parts]}


def fit(**args):
    return with_profile(pluginConfig=[{"name": "NodeResourcesFit", "args": args}])


def disabling(point, name):
    return with_profile(plugins={point: {"disabled": [{"name": name}]}})


def beside(other):
    return config() | {"extenders": [*config()["extenders"], {"urlPrefix": "http://disks.example"} | other]}


IGNORED_GPU = {"managedResources": [{"name": GPU, "ignoredByScheduler": True}]}


@pytest.mark.parametrize(
    ("document", "text", "is_rechecked"),
    [
        (config(IGNORED_GPU), "ignores nvidia.com/gpu, so nobody counts", True),
        (beside(IGNORED_GPU), "ignores nvidia.com/gpu,", True),
        (fit(ignoredResources=["amd.com/gpu"]), "ignores amd.com/gpu,", True),
        (fit(ignoredResourceGroups=["nvidia.com"]), "ignores nvidia.com/*,", True),
        (disabling("filter", "PodTopologySpread"), "disables PodTopologySpread", True),
        (disabling("multiPoint", "NodeResourcesFit"), "disables NodeResourcesFit", False),
        (disabling("filter", "*"), "nobody checks taints", False),
        (disabling("preBind", "DynamicResources"), "nobody checks resource claims", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_switching_off_a_stock_check_is_a_fault_unless_we_repeat_it(
    cluster, saved, document, text, is_rechecked
):
    def faults(policy):
        flags = "--scheduler-config", saved(document), "--config", saved(policy)
        return findings(answer("doctor", "--snapshot", cluster, *flags), "fault")

    assert text in faults({"enforcement": "active"})
    assert (faults({"recheckStockRules": True}) == "") == is_rechecked
    assert text in faults({"recheckStockRules": True, "enforcement": "shadow"})


@pytest.mark.parametrize(
    "document",
    [disabling("score", "*"), fit(ignoredResources=["example.com/disk"]), beside({"filterVerb": "filter"})],
)
def test_a_harmless_change_is_no_fault(cluster, saved, document):
    assert invoke("doctor", "--snapshot", cluster, "--scheduler-config", saved(document)).exit_code == 0


def test_an_extender_that_ignores_a_resource_brings_back_those_of_shares(cluster, saved):
    document = config(
        {"managedResources": [{"name": "a.example/b", "ignoredByScheduler": True}]}, shared_gpus=True
    )
    report = answer("doctor", "--snapshot", cluster, "--shared-gpus", "--scheduler-config", saved(document))
    assert "refuses every share" in findings(report, "fault")


def test_gpu_pods_of_another_scheduler_are_named(saved):
    pods = [pod("ours", gpus=1, schedulerName="kube-extender"), pod("theirs", gpus=1, node="a"), pod("cpu")]
    report = answer(
        "doctor", "--snapshot", saved(gpu_node("a"), *pods), "--scheduler-config", saved(config())
    )
    assert (
        findings(report, "warning")
        == "1 GPU pod(s) bypass the extender, through default-scheduler: default/theirs"
    )


@pytest.mark.parametrize(
    ("replaced", "fault"),
    [
        ("client/ca.crt", "the client does not trust the server's certificate"),
        ("server/ca.crt", "the server does not trust the client's certificate"),
        ("server/tls.key", "the server's key is not that of its certificate"),
    ],
)
def test_a_file_from_another_issue_of_certificates_is_found(cluster, tmp_path, replaced, fault):
    for name in "ours", "other":
        write_certificates(tmp_path / name, [])
    shutil.copy(tmp_path / "other" / replaced, tmp_path / "ours" / replaced)
    assert findings(answer("doctor", "--snapshot", cluster, "--certs", tmp_path / "ours"), "fault") == fault


def test_the_server_certificate_must_cover_the_host_that_is_dialled(cluster, saved, certs):
    report = answer("doctor", "--snapshot", cluster, "--certs", certs, "--scheduler-config", saved(config()))
    assert "does not cover kube-extender.kube-extender.svc" in findings(report, "fault")


@pytest.mark.parametrize(("days", "status"), [(-2, "fault"), (1, "ok"), (85, "warning"), (91, "fault")])
def test_certificates_are_checked_by_their_dates(tmp_path, days, status):
    write_certificates(tmp_path, [], days=90)
    ends = {
        end: {name: (tmp_path / end / name).read_bytes() for name in FILES} for end in ("server", "client")
    }
    findings = check_certificates(ends, Expected(None, []), datetime.now(UTC) + timedelta(days))
    assert {each.status for each in findings} == {status}


def test_an_ops_port_that_does_not_answer_is_a_fault(cluster):
    report = answer("doctor", "--snapshot", cluster, "--ops-url", f"http://127.0.0.1:{free_port()}")
    assert "does not answer" in findings(report, "fault")
