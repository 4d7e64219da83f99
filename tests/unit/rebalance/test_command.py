"""`kube-extender rebalance` on snapshots."""

import json
import re
import shlex

import pytest

from extender.cli import rebalance
from extender.cli.plan_view import outcome_fields, show_outcome
from extender.model.errors import InvalidInput
from extender.model.pod.footprint import REQUIRED
from extender.rebalance.execution.mover import MoveResult
from tests.harness.builders import (
    HOSTNAME,
    WEB,
    disruption_budget,
    node,
    priority_class,
    spread_constraint,
    tainted_node,
    terminating,
)
from tests.harness.in_process.cli import answer, invoke
from tests.harness.paths import ROOT
from tests.harness.rebalance_policies import policy_document
from tests.unit.rebalance.support import (
    EVERY_OLD_POD,
    EVERY_POD_ON_A_TAINT,
    EVICT,
    PREFER_NO_EVICTION,
    ago,
    failed,
    plan,
    resident,
    two_nodes,
)

EXAMPLES = ROOT / "examples" / "rebalance"
HOSTILE = "[bold]x\x1b[2J\x07\u202e\n"
EVERY_PLUGIN = {
    "RemoveFailedPods": {"exitCodes": [3]},
    "RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 5, "includingInitContainers": True},
    "PodLifeTime": {"conditions": [{"reason": "Stuck", "minTimeSinceLastTransitionSeconds": 60}]},
    "RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [REQUIRED]},
    "RemovePodsViolatingInterPodAntiAffinity": {},
    "RemovePodsViolatingNodeTaints": {},
    "RemovePodsViolatingTopologySpreadConstraint": {},
    "RemoveDuplicates": {},
    "LowNodeUtilization": {"thresholds": {"cpu": 10}, "targetThresholds": {"cpu": 50}},
    "DefragmentGPUs": {},
}


@pytest.fixture(autouse=True)
def logging_left_alone(monkeypatch):
    monkeypatch.setattr(rebalance, "configure_logging", lambda level: None)


@pytest.fixture
def command(tmp_path):
    def words(objects, plugins=EVERY_POD_ON_A_TAINT, **top_level):
        (tmp_path / "policy.json").write_text(json.dumps(policy_document(plugins, **top_level)))
        (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": objects}))
        return "rebalance", "--policy", tmp_path / "policy.json", "--snapshot", tmp_path / "cluster.json"

    return words


def three_kinds_of_move():
    stock = resident("stock", schedulerName="default-scheduler")
    return [
        tainted_node("a"),
        node("b"),
        resident("web"),
        stock,
        failed("over"),
        resident("bare", owner=None),
    ]


def test_the_manual_shows_what_its_example_prints(monkeypatch):
    manual = (ROOT / "docs" / "rebalancing.md").read_text()
    typed, shown = re.search(r"```console\n\$ kube-extender (.*?)\n(.*?)```", manual, re.DOTALL).groups()
    monkeypatch.chdir(ROOT)
    assert invoke(*shlex.split(typed)).stdout == shown


def test_the_examples():
    snapshot = "--snapshot", EXAMPLES / "fragmented.yaml"
    moves = answer("rebalance", "--policy", EXAMPLES / "defragment.yaml", *snapshot)["moves"]
    assert [(move["from"], move["steered"]) for move in moves] == [("gpu-2", True)] * 2
    assert all("default/train" in move["reason"] for move in moves)
    result = invoke("rebalance", "--policy", EXAMPLES / "utilization.yaml", *snapshot)
    assert result.stdout == "No moves planned.\n\nLowNodeUtilization: every node is under the thresholds\n"
    assert (result.exit_code, result.stderr) == (0, "")


def test_json(command):
    reason = "RemovePodsViolatingNodeTaints: it does not tolerate the taint retiring"
    result = invoke(
        *command(three_kinds_of_move(), {"RemoveFailedPods": {}} | EVERY_POD_ON_A_TAINT, old=1), "--json"
    )
    assert json.loads(result.stdout) == {
        "moves": [
            {
                "pod": "default/over",
                "from": "a",
                "to": None,
                "reason": "RemoveFailedPods: it has failed",
                "steered": False,
            },
            {"pod": "default/stock", "from": "a", "to": "b", "reason": reason, "steered": False},
            {"pod": "default/web", "from": "a", "to": "b", "reason": reason, "steered": True},
        ],
        "notes": ["RemovePodsViolatingNodeTaints: default/bare: it has no owner"],
    }
    assert result.stderr.endswith("policy.json: old: unknown key, ignored\n")


def test_the_table(command):
    lines = invoke(
        *command(three_kinds_of_move(), {"RemoveFailedPods": {}} | EVERY_POD_ON_A_TAINT)
    ).stdout.splitlines()
    assert [re.split(" {2,}", line)[:3] for line in lines[:4]] == [
        ["POD", "FROM", "TO"],
        ["default/over", "a", "-"],
        ["default/stock", "a", "b (not steered)"],
        ["default/web", "a", "b"],
    ]
    assert "RemovePodsViolatingNodeTaints: default/bare: it has no owner" in lines
    assert lines[-1].startswith("Nothing was evicted.")


@pytest.mark.parametrize(
    ("flags", "steered"),
    [
        (["--steered-scheduler", "default-scheduler"], [True, False]),
        (["--steered-scheduler", "default-scheduler", "--steered-scheduler", "kube-extender"], [True, True]),
        (["--gpu-pods-only"], [False, False]),
    ],
)
def test_which_pods_are_steered(command, flags, steered):
    assert [move["steered"] for move in answer(*command(three_kinds_of_move()), *flags)["moves"]] == steered


def test_node_selector_keeps_the_plan_inside_the_pool(command):
    pool = {"pool": "x"}
    nodes = [tainted_node("a", labels=pool), node("b"), node("c", labels=pool, cpu=1), tainted_node("d")]
    moves = answer(
        *command([*nodes, resident("inside"), resident("outside", "d")]), "--node-selector", "pool=x"
    )["moves"]
    assert [(move["pod"], move["to"]) for move in moves] == [("default/inside", "c")]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--apply"], "--apply needs a live cluster"),
        (["--interval", "5m"], "--interval needs a live cluster"),
        (["--deletion-costs"], "needs --apply"),
        (["--kubeconfig", "unused"], "only one of --kubeconfig and --snapshot"),
        (["--ready-timeout", "soon"], "--ready-timeout must be a duration"),
        (["--acknowledge-timeout", "0"], "--acknowledge-timeout must be more than 0"),
        (["--remember", "9000h"], "--remember must be more than 0 and at most a year"),
        (["--node-selector", "a b"], "--node-selector: 'a b' is not a selector"),
        (["--policy", "missing.yaml"], "missing.yaml: No such file"),
        (["--policy", EXAMPLES / "fragmented.yaml"], "expected one DeschedulerPolicy"),
        (["--snapshot", EXAMPLES / "defragment.yaml"], "holds no Node"),
    ],
)
def test_bad_flags_are_named(command, flags, cause):
    with pytest.raises(InvalidInput, match=cause):
        invoke(*command(two_nodes()), *flags)


def test_an_empty_interval_is_not_taken_for_a_single_round(command, tmp_path):
    with pytest.raises(InvalidInput, match="--interval must be a duration"):
        invoke(*command([])[:3], "--kubeconfig", tmp_path / "unused", "--interval", "")


def test_cluster_text_stays_text(command):
    pods = [resident(HOSTILE, owner="ReplicaSet/web"), resident(f"bare{HOSTILE}", owner=None)]
    words = command([tainted_node("a", HOSTILE), node(f"b{HOSTILE}"), *pods], **{HOSTILE: 1})
    result = invoke(*words)
    assert result.stdout.count(r"[bold]x\x1b[2J\x07\u202e\n") == 4
    for text in (result.stdout, result.stderr, invoke(*words, "--json").stdout):
        assert text.replace("\n", "").isprintable()


def test_outcomes(capsys):
    (move,) = plan([*two_nodes(), resident("web")], EVERY_OLD_POD).moves
    show_outcome(moved := MoveResult(move, "moved", detail="", landed_on="b"))
    show_outcome(MoveResult(move, "failed", detail=HOSTILE, landed_on=None))
    assert capsys.readouterr().out.splitlines() == [
        "moved     default/web: the replacement is Ready on b",
        r"failed    default/web: [bold]x\x1b[2J\x07\u202e\n",
    ]
    assert outcome_fields(moved).items() >= {"pod": "default/web", "result": "moved", "landedOn": "b"}.items()


def busy_cluster():
    """Each pod's fate hangs on another field."""
    down = tainted_node("down", "node.kubernetes.io/not-ready")
    down["status"]["conditions"][0]["status"] = "False"
    stuck = {"type": "Ready", "status": "False", "reason": "Stuck", "lastTransitionTime": ago(99)}
    away = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": WEB}}]}}
    return [
        *(tainted_node("a"), node("b"), node("c"), down, priority_class("high", 100)),
        failed("crashed", status={"containerStatuses": [{"state": {"terminated": {"exitCode": 3}}}]}),
        resident("flapping", "b", status={"initContainerStatuses": [{"restartCount": 5}]}),
        resident("stuck", "b", labels={"app": "db"}, status={"conditions": [stuck]}),
        disruption_budget("db", {"app": "db"}, 0, unhealthyPodEvictionPolicy="AlwaysAllow"),
        resident("db", labels={"app": "db"}),
        resident("web", "b", labels=WEB, topologySpreadConstraints=[spread_constraint(WEB, key=HOSTNAME)]),
        resident("wary", "b", affinity=away),
        resident("forced", owner="ReplicaSet/f", annotations={EVICT: ""}, priority=100),
        resident("high", priority=100),
        resident("reluctant", annotations={PREFER_NO_EVICTION: ""}),
        resident("mirror", annotations={"kubernetes.io/config.mirror": "1f"}),
        resident("scratch", volumes=[{"name": "tmp", "emptyDir": {}}]),
        resident("unstarted", status={"startTime": None}),
        resident("stock", schedulerName="default-scheduler"),
        terminating(resident("leaving")),
        resident("stranded", "down", status={"containerStatuses": [{"restartCount": 5}]}),
    ]


def test_an_exported_snapshot_gives_the_same_plan(command, tmp_path):
    evictor = {"priorityThreshold": {"name": "high"}, "minPodAge": "1m", "noEvictionPolicy": "Mandatory"}
    words = command(busy_cluster(), EVERY_PLUGIN | {"DefaultEvictor": evictor})
    invoke("snapshot", *words[3:], "--out", tmp_path / "exported.yaml")
    planned = answer(*words)
    names = [move["pod"].removeprefix("default/") for move in planned["moves"]]
    assert names == ["crashed", "flapping", "stuck", "wary", "forced", "stock"]
    assert answer(*words[:4], tmp_path / "exported.yaml") == planned


ODD_PODS = {
    "nothing but a name": {"spec": None, "status": None},
    "no containers": {"spec": {"nodeName": "a"}},
    "an unknown node": {"spec": {"nodeName": "elsewhere"}},
    "an unknown nominated node": {"spec": {}, "status": {"nominatedNodeName": "elsewhere"}},
    "an empty status": {
        "status": {"conditions": [{}], "containerStatuses": [{}, {"state": {"waiting": {}}}]}
    },
    "an odd status": {"status": {"phase": "Dozing", "qosClass": "Gold", "startTime": "0001-01-01T00:00:00Z"}},
    "an empty owner": {
        "metadata": {"name": "odd", "creationTimestamp": "yesterday", "ownerReferences": [{}]}
    },
    "an unknown operator": {
        "spec": {
            "nodeName": "a",
            "affinity": {
                "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": [{"operator": "Is"}]}]}}
            },
        }
    },
    "empty terms": {
        "spec": {
            "nodeName": "a",
            "affinity": {"nodeAffinity": {REQUIRED: {}}, "podAntiAffinity": {REQUIRED: [{}]}},
            "topologySpreadConstraints": [{}],
            "volumes": [{}, {"persistentVolumeClaim": {}}, {"ephemeral": {}}],
        }
    },
}


@pytest.mark.parametrize("oddity", ODD_PODS)
def test_an_odd_pod_does_not_spoil_the_plan(oddity):
    odd = resident("odd") | ODD_PODS[oddity]
    objects = [
        tainted_node("a"),
        node("b"),
        {"kind": "Node", "metadata": {"name": "c"}},
        odd,
        resident("web"),
    ]
    assert ("web", "b") in [(move.pod.name, move.to) for move in plan(objects, EVERY_PLUGIN).moves]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"status": {"conditions": "Ready"}}, "Pod 'odd': Pod.status.conditions must be a list"),
        ({"status": {"reason": "\ud800"}}, "Pod 'odd': holds text that is not valid Unicode"),
    ],
)
def test_an_unreadable_pod_is_an_error_that_names_the_file(command, options, cause):
    with pytest.raises(InvalidInput, match=f"cluster.json: .*{cause}"):
        invoke(*command([tainted_node("a"), node("b"), resident("odd", **options)]))
