"""`doctor` never approves a configuration that the real kube-scheduler refuses to load."""

import random

import pytest

from extender.inspection.doctor.scheduler_config import Setting, check_config
from extender.inspection.doctor.scheduler_file.plugins import stock_plugins
from extender.inspection.doctor.scheduler_file.sources import given_file
from extender.model.errors import InvalidInput
from tests.e2e.tools.scheduler_files import every_setting, mutated, refusal_of, write
from tests.harness.builders import gpu_node
from tests.harness.doctor import findings
from tests.harness.in_process.cli import answer, invoke


@pytest.fixture
def working(control_plane, certs):
    return every_setting(certs, control_plane.kubeconfig)


@pytest.fixture(scope="module")
def version(control_plane):
    return control_plane.api.request("GET", "/version")["gitVersion"]


def would_start(path, version):
    """By `doctor`. A file with some other fault counts as one that would, which makes the test stricter."""
    try:
        config, _, surroundings = given_file(path, version)
    except InvalidInput:
        return False
    found = check_config(config, Setting(surroundings=surroundings)) if config else []
    return bool(config) and not any("cannot work with" in each.text for each in found)


def test_a_file_with_every_setting_loads_and_is_approved(tools, working, tmp_path, saved):
    path = write(tmp_path / "config.yaml", working)

    assert refusal_of(tools, path) is None
    assert invoke("doctor", "--snapshot", saved(gpu_node("a")), "--scheduler-config", path).exit_code == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file["extenders"][1].update(bindVerb="bind"), "only one extender may have a bindVerb"),
        (lambda file: file["profiles"][1].update(schedulerName="kube-extender"), "appears twice"),
        (lambda file: file["extenders"][0].update(enableHttps=True), "enableHttps: unknown key"),
        (lambda file: file["extenders"][0]["tlsConfig"].update(caFile="absent.crt"), "no file 'absent.crt'"),
        (lambda file: file["profiles"][0].update(plugins={"bind": {"disabled": [{"name": "*"}]}}), "no bind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_it_refuses_is_a_fault_with_its_cause(tools, working, tmp_path, saved, change, cause):
    change(working)
    words = (
        "doctor",
        "--snapshot",
        saved(gpu_node("a")),
        "--scheduler-config",
        write(tmp_path / "a.yaml", working),
    )

    assert refusal_of(tools, tmp_path / "a.yaml")
    assert cause in findings(answer(*words), "fault")
    assert invoke(*words).exit_code == 1


@pytest.mark.parametrize(
    "count", [200, pytest.param(3000, marks=[pytest.mark.long, pytest.mark.timeout(1800)])]
)
def test_it_approves_no_mutation_that_is_refused_and_faults_few_that_load(
    tools, working, version, tmp_path, count
):
    verdicts = {}
    for seed in range(count):
        path = write(tmp_path / f"{seed}.yaml", mutated(working, random.Random(seed)))
        verdicts[path] = would_start(path, version), refusal_of(tools, path)

    assert {path: refusal for path, (ours, refusal) in verdicts.items() if ours and refusal} == {}
    loading = [ours for ours, refusal in verdicts.values() if not refusal]
    assert count / 8 < len(loading) < count * 4 / 5
    # The rest load and then cannot work, as with a urlPrefix that is no URL.
    assert sum(loading) > len(loading) * 0.85


@pytest.mark.long
def test_each_stock_plugin_has_the_points_that_we_list(tools, working, version, tmp_path):
    for name, plugin in stock_plugins(int(version.split(".")[1])).items():
        for point in plugin.points:
            working["profiles"] = [{"plugins": {point: {"enabled": [{"name": name}]}}}]
            assert refusal_of(tools, write(tmp_path / "config.yaml", working)) is None
