"""What `top`, `explain`, `schedule`, `doctor` and the metrics say about teams."""

import asyncio

import pytest

from tests.harness.builders import annotations, filling, gang, gpu_node, namespace, pod
from tests.harness.in_process.cli import answer, invoke
from tests.harness.paths import ROOT
from tests.harness.team_builders import team, teams
from tests.unit.teams.support import h100, reload, sharing

X, Y = {"namespace": "x"}, {"namespace": "y"}
ON_H100 = annotations(gpu_models="H100")
TEAMS = team("x", 8, 16), team("y", 8)
CLUSTER = (
    *h100("ab"),
    gpu_node("t", card="T4"),
    *filling("ab", gpus=4, **X),
    pod("small", gpus=1, node="t", **X),
    pod("capped", gpus=2, **X, **ON_H100),
    pod("owed", gpus=8, **Y, **ON_H100),
)


@pytest.fixture
def under(saved):
    return lambda *listed, objects=CLUSTER: ("--snapshot", saved(*objects), "--config", saved(teams(*listed)))


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_top_has_a_row_for_each_team_and_model(under):
    shown = rows(invoke("top", *under(*TEAMS)).stdout)
    first = shown.index(["TEAM", "MODEL", "USED", "GUARANTEED", "BORROWED", "CAP", "WAITING"]) + 1

    assert shown[first : first + 4] == [
        ["x", "H100", "16", "8", "8", "16", "2"],
        ["x", "other", "1", "0", "1", "-", "0"],
        ["y", "H100", "0", "8", "0", "-", "8"],
        [],
    ]
    assert answer("top", *under(*TEAMS))["teams"][0] == {
        "team": "x",
        "model": "H100",
        "used": 16,
        "guaranteed": 8,
        "borrowed": 8,
        "cap": 16,
        "waiting": 2,
    }
    assert "TEAM" not in invoke("top", *under()).stdout


def test_a_teams_name_stays_text(under):
    name = "[bold]Équipe[/bold]"
    assert name in invoke("top", *under(team("x") | {"name": name})).stdout


def test_explain_names_the_limit(under):
    (found,) = answer("explain", "x/capped", *under(*TEAMS))["pods"]
    (refusal,) = (each for each in found["refusals"] if "team" in each["reason"])

    assert refusal["reason"] == "team x would pass its cap of 16 H100 GPUs"
    assert refusal["detail"] == "team x has 0 left under its cap of 16 H100 GPUs, and the pod takes 2"
    assert found["job"]["overCap"] == refusal["reason"]


def test_explain_names_the_limit_of_a_gang_and_whom_a_pod_would_reclaim_from(under):
    objects = *CLUSTER, *gang("train", 2, **Y, **ON_H100)
    (found,) = answer("explain", "y/train-0", *under(team("y", cap=8), objects=objects))["pods"]
    assert found["blocked"] == "with the whole pod group, team y would pass its cap of 8 H100 GPUs"

    (found,) = answer("explain", "y/owed", *under(*TEAMS))["pods"]
    assert len(found["victims"]) == 2
    assert any("--evict-for teams" in note for note in found["notes"])


def test_explain_says_when_a_guaranteed_pod_can_reclaim_nothing(under):
    (found,) = answer("explain", "y/owed", *under(team("x", 16), team("y", 8)))["pods"]
    assert any("no room can be reclaimed" in note for note in found["notes"])


def test_a_pod_does_not_wait_for_a_model_whose_nodes_are_too_small_for_it(under):
    objects = *h100("a"), gpu_node("t", gpus=4, card="T4"), pod("p", gpus=8, **Y)
    assert [each["waiting"] for each in answer("top", *under(team("y"), objects=objects))["teams"]] == [8, 0]


def test_schedule_previews_a_policy(under):
    before, after = (answer("schedule", *under(*listed)) for listed in ([team("x", 16), team("y")], TEAMS))

    assert [each["node"] for each in before["pods"]] == [None, None]
    assert [(each["pod"], len(each["victims"])) for each in after["pods"] if "reclaims" in each] == [
        ("y/owed", 2)
    ]
    assert [(each["used"], each["waiting"]) for each in after["teams"] if each["model"] == "H100"] == [
        (8, 2),
        (8, 0),
    ]
    assert "reclaims from x/" in invoke("schedule", *under(*TEAMS)).stdout


def selecting(name, **labels):
    return {"name": name, "namespaceSelector": {"matchLabels": labels}}


@pytest.mark.parametrize(
    ("listed", "warning"),
    [
        (TEAMS, None),
        (
            [team("x", 9), team("y", 8)],
            "the guarantees for NVIDIA-H100-80GB-HBM3 add up to 17 GPUs, and the nodes have 16",
        ),
        ([team("x", 16), team("y", 9, models=["H100", "T4"])], "add up to 25 GPUs, and the nodes have 24"),
        ([team("x", 8, models=["H1OO"])], "the model H1OO of team(s) x matches no node"),
        ([team("x", more=[{"models": ["80GB"]}])], "team x: both H100 and 80GB match nodes with NVIDIA-H100"),
        ([team("y", 8)], "GPUs that are used in no team are never reclaimed, as in namespace(s) x"),
        ([team("typo")], "a team names namespace(s) that do not exist: typo"),
        (
            [selecting("p", a="1"), selecting("q", b="1")],
            "teams p, q all select namespace x, which counts for p",
        ),
    ],
)
def test_doctor_warns_of_teams_that_do_not_suit_the_cluster(under, listed, warning):
    objects = *CLUSTER, namespace("x", a="1", b="1"), namespace("y")
    findings = answer("doctor", *under(*listed, objects=objects))["checks"]["teams"]
    warnings = [each["text"] for each in findings if each["status"] != "ok"]
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_doctor_names_the_ways_around_a_cap(under, saved):
    extender = {"urlPrefix": "https://kube-extender:8443", "filterVerb": "filter", "ignorable": True}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": "kube-extender"}],
        "extenders": [extender],
    }
    findings = answer("doctor", *under(*TEAMS), "--scheduler-config", saved(config))["checks"]["teams"]
    said = " ".join(each["text"] for each in findings)

    for way in (
        "5 GPU pod(s) with a cap bypassed it",
        "ignorable is true",
        "bind is never called",
        "another release",
    ):
        assert way in said


def test_the_metrics_have_only_the_policys_teams_and_models():
    rig = sharing(TEAMS, *CLUSTER, pod("stranger", gpus=1, node="t", namespace="elsewhere"))

    def series(name):
        asyncio.run(rig.jobs.report())
        samples = (each for family in rig.service.metrics.registry.collect() for each in family.samples)
        return {
            tuple(s.labels.values()): s.value for s in samples if s.name == f"kube_extender_gpu_team_{name}"
        }

    assert series("used") == {("x", "H100"): 16, ("x", "other"): 1, ("y", "H100"): 0, ("y", "other"): 0}
    assert (series("cap"), series("waiting")["y", "H100"]) == ({("x", "H100"): 16}, 8)

    reload(rig, team("y", models=()))
    assert (series("used"), series("cap")) == ({("y", "all"): 0}, {})
    assert series("reclaimed_pods_total") == {("y",): 0}


def test_the_worked_example_is_what_the_docs_show(saved):
    policy, page = ROOT / "examples/teams/policy.yaml", (ROOT / "docs/teams.md").read_text()
    vision = [
        pod(f"v{n}", gpus=1, node="abc"[n // 8] if n < 24 else None, namespace="vision-dev", **ON_H100)
        for n in range(32)
    ]
    speech = [pod(f"s{n}", gpus=8, namespace="speech", **ON_H100) for n in range(3)]
    flags = "--snapshot", saved(*h100("abcd"), *vision, *speech), "--config", policy

    table = invoke("schedule", *flags).stdout.partition("Afterwards:\n")[2].partition("\n\n")[0]

    assert policy.read_text().partition("\n")[2] in page
    assert len(rows(table)) == 3
    assert all(row in rows(page) for row in rows(table))
