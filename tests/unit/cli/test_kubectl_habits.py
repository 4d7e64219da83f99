"""What people type at kubectl works here too."""

import json
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from extender.cli import app as program
from extender.cli import progress
from extender.cluster.state import Cluster
from extender.model.errors import InvalidInput
from tests.harness.builders import gang, gpu_nodes, in_gang, namespace, owned, pod, replicas
from tests.harness.in_process.cli import answer, invoke
from tests.harness.paths import ROOT
from tests.harness.process import clean_environment
from tests.harness.team_builders import team, teams
from tests.harness.waiting import wait_until


@pytest.fixture
def cluster(saved):
    hashed = {"labels": {"pod-template-hash": "5d"}, "gpus": 8, "namespace": "web"}
    return saved(
        *gpu_nodes("ab"),
        *gang("done", 2, "ab", gpus=4, namespace="ml"),
        *gang("train", 3, namespace="ml"),
        *gang("train", 2, [None], namespace="lab"),
        *(owned(pod(f"chat-{n}", **hashed), "chat-5d") for n in range(2)),
        pod("small", gpus=1),
        pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
    )


@pytest.mark.parametrize("command", ["", "explain", "top", "serve", "simulate"])
def test_h_is_help(command):
    assert CliRunner().invoke(program.app, [*command.split(), "-h"]).output.startswith("Usage:")


@pytest.mark.parametrize(
    "words",
    [
        ["explain"],
        ["explain", "small"],
        ["top"],
        ["doctor"],
        ["schedule"],
        ["snapshot"],
        ["rebalance", "--policy", ROOT / "examples/rebalance/defragment.yaml"],
        ["simulate", "--seeds=1", "--processes=1", "--policies=kube-extender"],
    ],
    ids=lambda words: words[0],
)
def test_json_and_yaml_say_what_the_json_flag_says(cluster, words):
    words = [*words, "--snapshot", cluster]
    as_yaml = invoke(*words, "-oyaml").stdout

    assert not as_yaml.startswith("{")
    assert json.loads(invoke(*words, "-o", "json").stdout) == yaml.safe_load(as_yaml) == answer(*words)


def test_snapshot_still_takes_a_file_after_o(cluster, tmp_path):
    assert invoke("snapshot", "--snapshot", cluster, "-o", tmp_path / "json").stdout == ""
    assert yaml.safe_load((tmp_path / "json").read_text())["kind"] == "List"


@pytest.mark.parametrize(
    "words",
    [
        "ml/train-1",
        "train-1 -n ml",
        "pod/train-1 -n ml",
        "po train-1 -n ml",
        "pods/train-1 -A",
        "ml/pod/train-1",
    ],
)
def test_a_pod_is_named_in_any_of_the_usual_ways(cluster, words):
    (found,) = answer("explain", *words.split(), "--snapshot", cluster)["pods"]

    assert (found["pod"], found["replicas"]) == ("ml/train-1", 3)


@pytest.mark.parametrize("words", ["job/train -n ml", "job.batch train -n ml", "ml/job/train"])
def test_a_job_is_explained_as_a_whole(cluster, words):
    found = answer("explain", *words.split(), "--snapshot", cluster)

    assert (found["job"], len(found["members"])) == ("ml/train", 3)
    assert [each["job"]["size"] for each in found["pods"]] == [3]


def test_a_job_that_runs_says_where(cluster):
    text = invoke("explain", "job/done", "-A", "--snapshot", cluster).stdout

    assert text == "ml/done: 2 of its 2 pods are placed, on a, b.\n"


def test_so_do_other_workloads_and_groups_of_bare_pods(cluster, saved):
    assert len(answer("explain", "deploy/chat", "-A", "--snapshot", cluster)["members"]) == 2
    grouped = saved(*gpu_nodes("a"), pod("one", **in_gang("pair", 2)))
    assert "it has 1" in answer("explain", "job/pair", "--snapshot", grouped)["pods"][0]["blocked"]


@pytest.mark.parametrize("evidence", [namespace("job"), pod("other", namespace="job")])
def test_where_a_namespace_is_called_job_the_old_meaning_holds(saved, evidence):
    objects = [*gpu_nodes("a"), *gang("train", 1), evidence]

    with pytest.raises(InvalidInput, match="no pod 'job/train'"):
        invoke("explain", "job/train", "--snapshot", saved(*objects))
    both = saved(*objects, pod("train", namespace="job"))
    assert answer("explain", "job/train", "--snapshot", both)["pods"][0]["pod"] == "job/train"
    assert answer("explain", "job", "train", "--snapshot", both)["job"] == "default/train"


@pytest.mark.parametrize(
    ("words", "cause"),
    [("job/train -A", "choose with -n: lab, ml"), ("job/train", "there is one in lab, ml")],
)
def test_a_name_in_other_namespaces_is_pointed_to(cluster, words, cause):
    with pytest.raises(InvalidInput, match=cause):
        invoke("explain", *words.split(), "--snapshot", cluster)


def test_with_no_name_all_that_wait_are_grouped_by_cause(cluster):
    found = answer("explain", "--snapshot", cluster)["waiting"]

    assert [(each["cause"], len(each["pods"]), each["gpus"]) for each in found] == [
        ("Insufficient nvidia.com/gpu", 5, 40),
        ("The rest of its gang is missing", 1, 8),
        ("It fits, but default-scheduler has not placed it", 1, 1),
        ("Scheduling gate example.com/quota", 1, 0),
    ]
    assert "ml/train-0, ml/train-1" in invoke("explain", "--snapshot", cluster).stdout
    assert invoke("explain", "-n", "empty", "--snapshot", cluster).stdout == "No pod waits in empty.\n"


def test_replicas_that_could_preempt_are_a_cause_of_their_own(saved):
    cluster = saved(
        *gpu_nodes("a"), pod("low", gpus=8, node="a"), *replicas("up", [None] * 2, gpus=1, priority=5)
    )

    (only,) = answer("explain", "--snapshot", cluster)["waiting"]

    assert (only["cause"], only["pods"]) == (
        "Other pods have to be evicted first",
        ["default/up-0", "default/up-1"],
    )


def test_n_narrows_each_list_and_a_widens_it_again(cluster):
    def listed(*flags):
        flags = *flags, "--snapshot", cluster
        return (
            {name for each in answer("explain", *flags)["waiting"] for name in each["pods"]},
            {each["job"] for each in answer("top", *flags)["waitingJobs"]},
            {each["pod"] for each in answer("schedule", *flags)["pods"]},
        )

    assert listed("-n", "lab") == ({"lab/train-0"}, {"lab/train"}, {"lab/train-0"})
    assert listed("-n", "lab", "-A") == listed()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("-n top --context=x top -w", "top -n top --context=x -w"),
        ("-A explain top", "explain -A top"),
        ("--help top", "--help top"),
    ],
)
def test_flags_may_come_before_the_command(typed, meant):
    assert program._command_first(program.app, typed.split()) == meant.split()


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["ex"], ["explain"]),
        (["top", "--all-"], ["--all-namespaces"]),
        (["top", "--context", ""], ["lab", "prod"]),
    ],
)
def test_kubectl_completes_the_plugin(tmp_path, words, offered):
    (tmp_path / "config").write_text(json.dumps({"contexts": [{"name": "prod"}, {"name": "lab"}]}))
    command = [sys.executable, "-c", "from extender.cli.kubectl import complete; complete()", *words]
    environment = clean_environment() | {"KUBECONFIG": str(tmp_path / "config")}

    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)

    assert done.stdout.split() == [*offered, ":0"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_read_shows_progress_and_a_short_one_nothing(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with progress.reading(Cluster()):
        pass
    assert capsys.readouterr() == ("", "")

    monkeypatch.setattr(progress, "_QUIET_SECONDS" if is_terminal else "_LOG_SECONDS", 0.01)
    with progress.reading(Cluster()):
        first = wait_until(lambda: capsys.readouterr().err, "a line of progress")

    assert "Reading the cluster: 0 nodes, 0 pods" in first
    assert ("\x1b" in first) == is_terminal
    assert capsys.readouterr().out == ""


def test_unlike_pods_of_one_controller_and_a_gang_over_its_cap_each_have_their_cause(saved):
    unlike = [owned(pod(f"web-{gpus}", gpus=gpus), "web") for gpus in (1, 9)]
    cluster = saved(*gpu_nodes("ab", card="H100"), *unlike, *gang("train", 2, namespace="ml"))

    found = answer("explain", "--snapshot", cluster, "--config", saved(teams(team("ml", cap=8))))["waiting"]

    assert [each["pods"][0] for each in found] == ["ml/train-0", "default/web-9", "default/web-1"]
    assert found[0]["cause"] == "The whole gang would pass its team's cap"
