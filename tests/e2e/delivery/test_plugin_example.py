"""examples/plugin, built and installed by pip, then found through its entry points."""

import json
import sys

import pytest

from tests.harness.builders import node, pod
from tests.harness.extender import COMMAND
from tests.harness.paths import ROOT
from tests.harness.process import Failed, run

EXAMPLE = ROOT / "examples" / "plugin"
POLICY = f"--config={EXAMPLE / 'policy.yaml'}"
TEAM, PRICE = "example.com/team", "example.com/hourly-price"
NODES = [
    node("dear", cpu=64, labels={PRICE: "4"}),
    node("cheap", labels={PRICE: "2"}),
    node("vision", labels={PRICE: "1", TEAM: "vision"}),
]


@pytest.fixture(scope="module")
def installed(wheelhouse, tmp_path_factory):
    target = tmp_path_factory.mktemp("plugin")
    flags = ("--quiet", "--no-deps", "--no-index", f"--find-links={wheelhouse}", f"--target={target}")
    run(sys.executable, "-m", "pip", "install", *flags, EXAMPLE)
    return {"PYTHONPATH": str(target)}


@pytest.fixture
def schedule(tmp_path):
    def nodes_of_two_pods(nodes, *flags, env=None):
        cluster, pods = tmp_path / "cluster.json", tmp_path / "pods.json"
        cluster.write_text(json.dumps(nodes))
        pods.write_text(json.dumps([pod("other", cpu=8), pod("vision", cpu=8, labels={TEAM: "vision"})]))
        printed = run(*COMMAND, "schedule", "--json", f"--snapshot={cluster}", "-f", pods, *flags, env=env)
        return [each["node"] for each in json.loads(printed)["pods"]]

    return nodes_of_two_pods


def test_the_rule_and_the_score_apply_once_the_policy_names_them(installed, schedule):
    assert schedule(NODES, env=installed)[0] == "dear"
    assert schedule(NODES, POLICY, env=installed) == ["cheap", "vision"]


def test_a_score_that_raises_is_left_out_and_the_rule_still_holds(installed, schedule):
    nodes = [
        node("vision", cpu=64, labels={TEAM: "vision"}),
        node("a", labels={PRICE: "free"}),
        node("b", cpu=8),
    ]

    assert schedule(nodes, POLICY, env=installed) == ["a", "vision"]


def test_a_policy_that_names_a_plugin_which_is_not_installed_is_refused(schedule):
    with pytest.raises(Failed, match=r"policy\.yaml: plugins: .team-nodes. is not installed"):
        schedule(NODES, POLICY)


def test_the_page_on_plugins_shows_the_example_as_it_is():
    assert (EXAMPLE / "site_rules.py").read_text() in (ROOT / "docs" / "plugins.md").read_text()
