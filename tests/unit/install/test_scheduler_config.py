"""What `kube-extender scheduler-config` prints. tests/e2e runs the result on a real kube-scheduler."""

from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from extender.cli.app import app
from extender.install.scheduler_config import GPU_RESOURCES
from extender.model.errors import InvalidInput
from extender.model.gpu.vendors import VENDORS, vendor_of

URL = "https://extender:8443"


def invoke(*flags, url=URL):
    return CliRunner().invoke(app, ["scheduler-config", f"--url={url}", *flags], catch_exceptions=False)


def printed(*flags, **options):
    return yaml.safe_load(invoke(*flags, **options).stdout)


def test_https_always_names_a_ca_and_by_an_absolute_path():
    assert printed()["extenders"][0]["tlsConfig"]["caFile"] == "/etc/extender-client/ca.crt"
    assert printed("--certs=client")["extenders"][0]["tlsConfig"]["caFile"] == str(
        Path.cwd() / "client/ca.crt"
    )


def test_plain_http_has_no_tls_settings():
    (extender,) = printed(url="http://extender:8080/")["extenders"]

    assert (extender["urlPrefix"], extender["enableHTTPS"]) == ("http://extender:8080", False)
    assert "tlsConfig" not in extender


def test_only_the_default_scheduler_takes_the_stock_lease():
    assert printed("--profile=default-scheduler")["leaderElection"]["resourceName"] == "kube-scheduler"
    assert printed("--profile=gpu")["leaderElection"]["resourceName"] == "gpu-scheduler"


def test_no_bind_leaves_the_verb_out():
    assert printed()["extenders"][0].keys() - printed("--no-bind")["extenders"][0].keys() == {"bindVerb"}


def test_gpu_pods_only_lists_every_vendor_of_whole_cards_and_what_is_added():
    (extender,) = printed("--gpu-pods-only", "--gpu-resource=nvidia.com/mig-1g.10gb")["extenders"]

    assert {vendor_of(name) for name in GPU_RESOURCES} == {vendor for vendor in VENDORS if vendor.whole_cards}
    assert extender["managedResources"] == [{"name": n} for n in (*GPU_RESOURCES, "nvidia.com/mig-1g.10gb")]


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("", None),
        ("--profile=default-scheduler", "its own included"),
        ("--profile=default-scheduler --gpu-pods-only", None),
        ("--profile=default-scheduler --ignorable", None),
        ("--full-nodes", "see every node as empty"),
    ],
)
def test_a_risky_choice_gets_a_warning_beside_the_config(flags, warning):
    result = invoke(*flags.split())

    assert yaml.safe_load(result.stdout)["kind"] == "KubeSchedulerConfiguration"
    assert warning in result.stderr if warning else not result.stderr


@pytest.mark.parametrize(
    ("url", "flags", "cause"),
    [
        ("extender:8443", "", "must look like https://"),
        ("https://extender:port", "", "must look like https://"),
        ("https://[::1", "", "must look like https://"),
        (f"{URL}/filter", "", "must not end in a verb"),
        ("http://extender", "--certs=client", "need an https:// URL"),
        (URL, "--profile=My_Scheduler", "--profile"),
        (URL, "--gpu-resource=example.com/gpu", "without --gpu-pods-only"),
        (URL, "--gpu-pods-only --gpu-resource=gpu", "must look like nvidia.com/"),
    ],
)
def test_bad_input_is_refused_with_its_cause(url, flags, cause):
    with pytest.raises(InvalidInput, match=cause):
        invoke(*flags.split(), url=url)
