"""PodLifeTime, RemoveFailedPods and RemovePodsHavingTooManyRestarts."""

import pytest

from tests.harness.builders import node
from tests.harness.in_process.planner import destinations, evicted, notes_of
from tests.unit.rebalance.support import EVERY_OLD_POD, HOUR, ago, failed, plan, resident, two_nodes


def gone(plugin, pods, **args):
    return evicted(plan([*two_nodes(), *pods], {plugin: args}))


def waiting(reason, restarts=0):
    return [{"name": "main", "restartCount": restarts, "state": {"waiting": {"reason": reason}}}]


def ended(reason, code):
    return [{"name": "main", "state": {"terminated": {"reason": reason, "exitCode": code}}}]


def restarted(*counts):
    return [
        {"name": f"c{n}", "restartCount": count, "state": {"running": {}}} for n, count in enumerate(counts)
    ]


def test_life_time_takes_pods_over_the_maximum_and_the_oldest_first():
    pods = [resident("at", age=600), resident("over", age=601), resident("oldest", "b", age=900)]
    pods += [resident("unbound", None, age=HOUR), resident("undated")]
    del pods[-1]["metadata"]["creationTimestamp"]
    assert gone("PodLifeTime", pods, maxPodLifeTimeSeconds=600) == ["oldest", "over"]


def in_every_state():
    statuses = {
        "done": {"phase": "Succeeded", "containerStatuses": ended("Completed", 0)},
        "lost": {"phase": "Failed", "reason": "NodeLost"},
        "killed": {"containerStatuses": ended("OOMKilled", 137)},
        "pulling": {"phase": "Pending", "containerStatuses": waiting("ErrImagePull")},
        "init": {"phase": "Pending", "initContainerStatuses": ended("Error", 2)},
        "debugged": {"ephemeralContainerStatuses": ended("Error", 2)},
    }
    return [resident(name, status=status) for name, status in statuses.items()]


@pytest.mark.parametrize(
    ("args", "names"),
    [
        ({"states": ["Pending"]}, ["init", "pulling"]),
        ({"states": ["Succeeded", "NodeLost"]}, ["done", "lost"]),
        ({"states": ["ErrImagePull", "OOMKilled", "Error"]}, ["killed", "pulling"]),
        ({"states": ["Error"], "includingInitContainers": True}, ["init"]),
        ({"states": ["Error"], "includingEphemeralContainers": True}, ["debugged"]),
        ({"exitCodes": [0, 2]}, ["done"]),
        ({"exitCodes": [2, 137], "includingInitContainers": True}, ["init", "killed"]),
        ({"exitCodes": [0, 137], "states": ["Running"]}, ["killed"]),
        ({"states": ["Pending"], "maxPodLifeTimeSeconds": 3 * HOUR}, []),
    ],
)
def test_life_time_needs_every_criterion_and_any_item_of_each(args, names):
    assert gone("PodLifeTime", in_every_state(), **args) == names


@pytest.mark.parametrize(
    ("conditions", "names"),
    [
        ([{"type": "Ready"}], ["fresh", "stale", "undated"]),
        ([{"type": "Ready", "status": False}], ["fresh", "stale"]),
        ([{"reason": "Probe"}, {"type": "Initialized"}], ["other", "stale"]),
        ([{"type": "Ready", "minTimeSinceLastTransitionSeconds": 300}], ["stale"]),
        ([{"type": "Initialized", "status": "False"}], []),
    ],
)
def test_life_time_conditions(conditions, names):
    found = {
        "fresh": {"type": "Ready", "status": "False", "lastTransitionTime": ago(299)},
        "stale": {"type": "Ready", "status": "False", "lastTransitionTime": ago(300), "reason": "Probe"},
        "undated": {"type": "Ready", "status": "True"},
        "other": {"type": "Initialized", "status": "True", "lastTransitionTime": ago(HOUR)},
    }
    pods = [resident(name, status={"conditions": [condition]}) for name, condition in found.items()]
    assert gone("PodLifeTime", pods, conditions=conditions) == names


def test_life_time_owner_kinds():
    pods = [resident("job", owner="Job/a"), resident("web")]
    assert gone("PodLifeTime", pods, states=["Running"], ownerKinds={"include": ["Job"]}) == ["job"]
    assert gone("PodLifeTime", pods, states=["Running"], ownerKinds={"exclude": ["Job"]}) == ["web"]


def test_only_a_ready_pod_needs_a_place_for_its_replacement():
    homeless = {"nodeSelector": {"disk": "gone"}}
    pods = [resident("ready", **homeless), resident("sick", ready=False, **homeless), failed("over")]
    planned = plan([*two_nodes(), *pods], EVERY_OLD_POD)
    assert destinations(planned) == {"sick": None, "over": None}
    assert "default/ready: no node that would help takes it" in notes_of(planned)


def test_a_replacement_may_return_to_the_room_that_its_pod_leaves():
    (move,) = plan([node("a", cpu=4), node("b", cpu=1), resident("big", cpu=3)], EVERY_OLD_POD).moves
    assert (move.to, move.steered, move.reason) == ("a", False, "older than 60 s")


def test_failed_pods_go_after_an_hour_by_default():
    pods = [failed("at", age=HOUR), failed("under", age=HOUR - 1), *in_every_state()]
    assert gone("RemoveFailedPods", pods) == ["at", "lost"]
    assert gone("RemoveFailedPods", pods, minPodLifetimeSeconds=0) == ["at", "lost", "under"]


@pytest.mark.parametrize(
    ("args", "names"),
    [
        ({"reasons": ["Evicted", "BadConfig"]}, ["config", "pressed"]),
        ({"reasons": ["Failed"]}, []),
        ({"reasons": ["Error"]}, ["crashed"]),
        ({"reasons": ["Error"], "includingInitContainers": True}, ["crashed", "init"]),
        ({"exitCodes": [1, 2]}, ["crashed"]),
        ({"exitCodes": [2], "reasons": ["Error"], "includingInitContainers": True}, ["init"]),
        ({"excludeOwnerKinds": ["Job"]}, ["config", "init", "pressed"]),
    ],
)
def test_failed_pods_criteria(args, names):
    pods = [
        failed("pressed", status={"reason": "Evicted"}),
        failed("config", status={"containerStatuses": waiting("BadConfig")}),
        failed("crashed", owner="Job/a", status={"containerStatuses": ended("Error", 1)}),
        failed("init", status={"initContainerStatuses": ended("Error", 2)}),
    ]
    assert gone("RemoveFailedPods", pods, **args) == names


@pytest.mark.parametrize(
    ("args", "names"),
    [
        ({}, ["looping", "at"]),
        ({"includingInitContainers": True}, ["init", "looping", "at"]),
        ({"states": ["CrashLoopBackOff"]}, ["looping"]),
        ({"states": ["Running"], "includingInitContainers": True}, ["looping", "at"]),
    ],
)
def test_restarts_are_summed_and_the_most_go_first(args, names):
    pods = [
        resident("at", status={"containerStatuses": restarted(2, 3)}),
        resident("under", status={"containerStatuses": restarted(4)}),
        resident("looping", ready=False, status={"containerStatuses": waiting("CrashLoopBackOff", 7)}),
        resident("init", ready=False, status={"phase": "Pending", "initContainerStatuses": restarted(9)}),
        failed("over", status={"containerStatuses": restarted(50)}),
    ]
    assert gone("RemovePodsHavingTooManyRestarts", pods, podRestartThreshold=5, **args) == names


@pytest.mark.parametrize(
    ("plugin", "args", "phase"),
    [
        ("PodLifeTime", {"maxPodLifeTimeSeconds": 1}, "Running"),
        ("RemoveFailedPods", {}, "Failed"),
        ("RemovePodsHavingTooManyRestarts", {"podRestartThreshold": 1}, "Running"),
    ],
)
def test_namespaces_and_label_selector(plugin, args, phase):
    status = {"phase": phase, "containerStatuses": restarted(1)}
    pods = [resident(name, namespace=name, labels={"app": name}, status=status) for name in "xy"]
    assert gone(plugin, pods, namespaces={"include": ["x"]}, **args) == ["x"]
    assert gone(plugin, pods, namespaces={"exclude": ["x"]}, **args) == ["y"]
    assert gone(plugin, pods, labelSelector={"matchLabels": {"app": "y"}}, **args) == ["y"]
