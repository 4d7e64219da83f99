"""The alerts and the dashboard."""

import json
import re
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.delivery.support import program
from tests.harness import builders as build
from tests.harness.extender import Extender
from tests.harness.paths import ROOT
from tests.harness.process import run
from tests.harness.team_builders import team, teams
from tests.harness.waiting import wait_until

CASES = yaml.safe_load(Path(__file__).with_name("alerts.yaml").read_text())
OURS = 'namespace="kube-extender",job="kube-extender-metrics"'
REBALANCERS = 'namespace="kube-extender",job="kube-extender-rebalancer"'
ON = {"enabled": True}


def render(helm, **values):
    monitoring = {"prometheusRule": ON, "dashboard": ON}
    return helm.render({"tls": {"source": "certManager"}, "monitoring": monitoring} | values)


def alerts_of(chart):
    (group,) = chart["PrometheusRule", "kube-extender"]["spec"]["groups"]
    return group["rules"]


def with_rebalancer(helm, **values):
    return alerts_of(render(helm, rebalancer=ON | {"existingConfigMap": "ours"} | values))


@pytest.fixture(scope="module")
def chart(helm):
    return render(helm)


@pytest.fixture(scope="module")
def alerts(helm):
    return with_rebalancer(helm, kind="Deployment")


@pytest.fixture(scope="module")
def panel_queries(chart):
    (dashboard,) = chart["ConfigMap", "kube-extender-dashboard"]["data"].values()
    return [target["expr"] for panel in json.loads(dashboard)["panels"] for target in panel["targets"]]


def rule_file(directory, rules):
    path = directory / "rules.yaml"
    path.write_text(yaml.safe_dump({"groups": [{"name": "all", "rules": rules}]}))
    return path


def test_every_alert_and_panel_is_valid_promql(alerts, panel_queries, tmp_path):
    panels = [{"record": f"panel:number{index}", "expr": query} for index, query in enumerate(panel_queries)]

    printed = run(program("promtool"), "check", "rules", rule_file(tmp_path, alerts + panels))

    assert f"{len(alerts) + len(panels)} rules found" in printed


def full_series(metric):
    labels = REBALANCERS if metric.startswith("rebalancer/") else OURS
    return "kube_extender_" + metric.removeprefix("rebalancer/").replace("{", "{" + labels + ",")


def promtool_case(name, case):
    series = CASES["healthy"] | case.get("series", {})
    firing = case.get("fires")
    return {
        "name": name,
        "interval": "1m",
        "input_series": [
            {"series": full_series(metric), "values": values} for metric, values in series.items() if values
        ],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": case.get("at", "30m"),
                "exp_samples": [{"labels": f'{{alertname="{firing}"}}', "value": 1}] if firing else [],
            }
        ],
    }


def test_each_alert_fires_on_its_fault_and_on_nothing_else(alerts, tmp_path):
    assert {case.get("fires") for case in CASES["cases"].values()} == {None, *(a["alert"] for a in alerts)}
    suite = {
        "rule_files": [str(rule_file(tmp_path, alerts))],
        "tests": [promtool_case(name, case) for name, case in CASES["cases"].items()],
    }
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))

    run(program("promtool"), "test", "rules", tmp_path / "suite.yaml")


def test_only_a_rebalancer_that_stays_has_an_alert_whose_patience_follows_its_interval(helm, chart):
    assert with_rebalancer(helm, kind="CronJob") == alerts_of(chart)
    assert with_rebalancer(helm, kind="Deployment", interval="1h30m")[-1]["for"] == f"{4 * 3600}s"


def test_a_running_extender_serves_each_series_that_is_named(
    chart, panel_queries, control_plane, api, certs, tmp_path
):
    api.create(build.gpu_node("node"))
    flags, policy = ("--kubeconfig", control_plane.kubeconfig), teams(team("ml", 4, 8))
    with Extender(tmp_path / "serve.log", certs, *flags, policy=policy) as extender:
        wait_until(lambda: extender.metric("gpu_team_guaranteed"), "the first count of the teams")
        extender.filter(api.create(build.pod("pod", gpus=1)), ["node"])
        wait_until(lambda: extender.metric("gpu_installed"), "the first survey of the GPUs")
        text = httpx.get(f"{extender.ops_url}/metrics", trust_env=False).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    for query in [alert["expr"] for alert in alerts_of(chart)] + panel_queries:
        selections = re.findall(r"(\w+)\{(.*?)\}", query)
        grouped = {label for labels in re.findall(r"by \((.*?)\)", query) for label in labels.split(", ")}
        assert selections, query
        for metric, matchers in selections:
            assert matchers.startswith(OURS), query
            wanted = dict(re.findall(r'(\w+)="(.*?)"', matchers.removeprefix(OURS)))
            served = [sample.labels for sample in samples if sample.name == metric]
            assert any(wanted.items() <= labels.items() and grouped <= labels.keys() for labels in served), (
                query
            )


def test_each_alert_links_to_its_own_entry_in_the_runbook(alerts):
    entries = re.findall(r"(?m)^## (\w+)", (ROOT / "docs/runbook.md").read_text())

    assert [each["annotations"]["runbook_url"] for each in alerts] == [
        f"docs/runbook.md#{name.lower()}" for name in entries
    ]
