"""Pods with an age and a status, and the plan that the rebalancer makes of them at a fixed time."""

from datetime import UTC, datetime

from tests.harness.builders import node, owned, pod
from tests.harness.in_process.planner import InProcessPlanner
from tests.harness.rebalance_policies import policy_of

NOW = 1_700_000_000
HOUR = 3600
EVICT = "descheduler.alpha.kubernetes.io/evict"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
EVERY_OLD_POD = {"PodLifeTime": {"maxPodLifeTimeSeconds": 60}}
EVERY_POD_ON_A_TAINT = {"RemovePodsViolatingNodeTaints": {}}


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def resident(name, on="a", *, owner="", age=2 * HOUR, ready=True, status=None, **options):
    """A steered pod. `owner` is Kind/name, by default a ReplicaSet of its own; None makes it bare."""
    made = pod(name, node=on, **({"schedulerName": "kube-extender"} | options))
    made["metadata"]["creationTimestamp"] = ago(age)
    if owner is not None:
        kind, owner_name = (owner or f"ReplicaSet/{name}").split("/")
        made = owned(made, owner_name, kind)
    conditions = [{"type": "Ready", "status": str(ready)}]
    made["status"] = {"phase": "Running", "startTime": ago(age), "conditions": conditions} | (status or {})
    return made


def failed(name, *, status=None, **options):
    return resident(name, ready=False, status={"phase": "Failed"} | (status or {}), **options)


def two_nodes():
    return [node("a"), node("b")]


def plan(objects, plugins=None, **top_level):
    planner = InProcessPlanner(*objects, scheduler_name="kube-extender", now=NOW, as_snapshot=True)
    return planner.plan(policy_of(plugins, **top_level))
