"""Plays a random cluster before the real kube-scheduler, and reports what it made of each probe."""

import re
from collections import defaultdict
from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.kube.catalog_kinds import FOR_SCHEDULING
from tests.e2e.differential.older_releases import within_reach_of
from tests.e2e.differential.random_pods import NAMESPACES, OVERHEAD, RUNTIME_CLASS
from tests.e2e.differential.recorder import Recorder
from tests.harness.api import KINDS, path_of
from tests.harness.waiting import wait_until

KINDS.update(
    CSINode=("storage.k8s.io/v1", "csinodes", False),
    PersistentVolume=("v1", "persistentvolumes", False),
    PersistentVolumeClaim=("v1", "persistentvolumeclaims", True),
    RuntimeClass=("node.k8s.io/v1", "runtimeclasses", False),
    StorageClass=("storage.k8s.io/v1", "storageclasses", False),
)
# Each kind that a random cluster holds, with its storage prefixes.
_PREFIXES = {
    "Pod": ("pods",),
    "Node": ("minions",),
    "PersistentVolume": ("persistentvolumes",),
    "PersistentVolumeClaim": ("persistentvolumeclaims",),
    "StorageClass": ("storageclasses",),
    "CSINode": ("csinodes",),
    "ReplicaSet": ("replicasets",),
    "StatefulSet": ("statefulsets",),
    "Service": tuple(f"services/specs/{namespace}" for namespace in NAMESPACES),
    "Namespace": (),
}
_ATTEMPT = re.compile(r'"Attempting to schedule pod" pod="\w+/([\w-]+)"')
_OUTCOME = re.compile(
    r'"(?:Unable to schedule pod; no fit; waiting|Error scheduling pod; retrying'
    r'|Successfully bound pod to node)"'
    r'.* pod="\w+/(?P<pod>[\w-]+)".*'
)
_SCORE = re.compile(r'"Plugin scored node for pod".* pod="\w+/(\S+)" plugin="(\w+)" node="(\S+)" score=(\d+)')


class Attempt(NamedTuple):
    pod: dict  # as the API server returns it
    manifest: dict  # as it was sent
    feasible: list
    scores: dict  # weighted, by plugin and then node
    chosen: str | None
    outcome: str


class Upstream:
    """Needs a control plane of its own: namespaces stay, and storage and Services are wiped."""

    def __init__(self, plane):
        self._plane, self._api = plane, plane.api
        self.minor = int(self._api.request("GET", "/version")["gitVersion"].split(".")[1])
        for name, labels in NAMESPACES.items():
            metadata = {"name": name, "labels": labels}
            self._api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        sandbox = {"metadata": {"name": RUNTIME_CLASS}, "handler": "kata", "overhead": {"podFixed": OVERHEAD}}
        self._api.create({"apiVersion": KINDS["RuntimeClass"][0], "kind": "RuntimeClass"} | sandbox)

    def play(self, generated, admits=False):
        """Return our view of the cluster, and each probe's first attempt in the scheduler's order."""
        generated = within_reach_of(self.minor, generated)
        self._build(generated)
        stored = {kind: settled(self._api, kind) for kind in _PREFIXES}
        with Recorder(admits) as recorder:
            log = try_once(self._plane, len(generated.probes), recorder, generated.scoring)
        scores = defaultdict(lambda: defaultdict(dict))
        for pod, plugin, node, score in _SCORE.findall(log):
            scores[pod][plugin][node] = int(score)
        pods, manifests, outcomes = by_name(stored["Pod"]), by_name(generated.probes), outcomes_in(log)
        order = _ATTEMPT.findall(log)[: len(manifests)]
        assert set(order) == set(manifests), "a pod was tried again before every pod had been tried once"
        attempts = []
        for name in order:
            # With no feasible node there is no call, and a later attempt must not stand in for it.
            outcome = outcomes[name]
            assert "Error scheduling" not in outcome, outcome
            chosen = recorder.chosen[name] if "Successfully bound" in outcome else None
            assert not chosen or f'node="{chosen}"' in outcome, outcome
            feasible = recorder.feasible[name] if chosen or "recorded" in outcome else []
            attempts.append(Attempt(pods[name], manifests[name], feasible, scores[name], chosen, outcome))
        return mirror(stored), attempts

    def _build(self, generated):
        self._plane.reset(("events", *(prefix for prefixes in _PREFIXES.values() for prefix in prefixes)))
        self._api.create_all([*generated.objects, *generated.probes])
        for obj, status in generated.statuses:
            name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
            self._api.patch(obj["kind"], name, {"status": status}, namespace, "status")
        for pod in generated.terminating:
            self._api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"], grace=3600)


def settled(api, kind):
    """The barrier. A new scheduler fills its caches before its first pod, but from the API server's."""
    stored = api.list(kind)

    def cached():
        return api.request("GET", path_of(kind), params={"resourceVersion": "0"})["items"]

    wait_until(lambda: _versions(cached()) == _versions(stored), f"the API server to cache each {kind}")
    return stored


def try_once(plane, pods, recorder, scoring, flags=()):
    """Run a new scheduler until it has tried so many pods, and return its log. `scoring` is by profile."""
    config = {
        "percentageOfNodesToScore": 100,
        "podInitialBackoffSeconds": 3600,
        "podMaxBackoffSeconds": 3600,
        "profiles": [_profile(*each) for each in scoring.items()],
        "extenders": [recorder.config],
    }
    scheduler = plane.start_scheduler(config, flags=("--secure-port=0", "--vmodule=schedule_one=10", *flags))
    try:
        scheduler.wait_until(
            lambda: len(outcomes_in(scheduler.log.read_text())) == pods, "every pod's outcome"
        )
    finally:
        scheduler.kill()
    return scheduler.log.read_text()


def _profile(name, scoring):
    profile = {"schedulerName": name, "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}
    if scoring:
        strategy = {"type": scoring["strategy"], "resources": scoring.get("resources")}
        if "shape" in scoring:
            strategy["requestedToCapacityRatio"] = {"shape": scoring["shape"]}
        profile["pluginConfig"] = [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]
    return profile


def outcomes_in(log):
    """The first line that ends an attempt, by pod name."""
    return {match["pod"]: match[0] for match in reversed(list(_OUTCOME.finditer(log)))}


def by_name(objects):
    return {obj["metadata"]["name"]: obj for obj in objects}


def _versions(objects):
    return {(obj["metadata"]["uid"], obj["metadata"]["resourceVersion"]) for obj in objects}


def mirror(stored):
    cluster = Cluster()
    for kind in FOR_SCHEDULING:
        for raw in stored.get(kind.name, ()):
            kind.put(cluster, raw)
        kind.mark_listed(cluster)
    cluster.knows_pods = True
    return cluster
