"""Small clusters and policies, and the plan that the rebalancer makes of them at a fixed time."""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from extender.cluster.state import Cluster
from extender.kube.snapshot import load_objects, objects_in
from extender.model.policy import Policy
from extender.placement.profiles import OurSchedulers
from extender.rebalance.planning.planner import Scheduling, plan_round
from extender.rebalance.policy.loading import PLUGINS, read_rebalance_policy
from extender.rebalance.state.census import Census
from tests.harness.builders import disruption_budget, node, pod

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
        made["metadata"]["ownerReferences"] = [{"kind": kind, "name": owner_name, "controller": True}]
    conditions = [{"type": "Ready", "status": str(ready)}]
    made["status"] = {"phase": "Running", "startTime": ago(age), "conditions": conditions} | (status or {})
    return made


def failed(name, *, status=None, **options):
    return resident(name, ready=False, status={"phase": "Failed"} | (status or {}), **options)


def terminating(made):
    made["metadata"]["deletionTimestamp"] = ago(-30)
    return made


def budget(name, labels, allowed, *, status=None, **spec):
    made = disruption_budget(name, labels, **spec)
    return made | {"status": {"disruptionsAllowed": allowed} | (status or {})}


def tainted(name, key="retiring", value="", effect="NoSchedule", **options):
    return node(name, taints=[{"key": key, "value": value, "effect": effect}], **options)


def two_nodes():
    return [node("a"), node("b")]


def profile(plugins):
    """Each plugin with its args, enabled where it belongs."""
    points = {}
    for name in plugins:
        if point := getattr(PLUGINS[name], "point", None):
            points.setdefault(point, {"enabled": []})["enabled"].append(name)
    entries = [{"name": name, "args": args} for name, args in plugins.items()]
    return {"name": "test", "pluginConfig": entries, "plugins": points}


def policy(plugins=None, **top_level):
    profiles = [profile(plugins)] if plugins else []
    return {
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "profiles": profiles,
    } | top_level


def read(content):
    """A policy file, given as bytes, text or a document."""
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "policy.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_rebalance_policy(path)


def plan(objects, plugins=None, **top_level):
    cluster = Cluster()
    cluster.wall_clock = lambda: NOW
    census = Census(cluster)
    load_objects(cluster, objects_in(objects), census.witness)
    scheduling = Scheduling(Policy(), OurSchedulers(("kube-extender",)), cluster.catalog.claims.listed)
    return plan_round(census.survey(), read(policy(plugins, **top_level)), scheduling)


def evicted(planned):
    return [move.pod.name for move in planned.moves]


def routes(planned):
    return {move.pod.name: move.to for move in planned.moves}


def said(planned):
    return "\n".join(planned.notes)
