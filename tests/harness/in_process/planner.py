"""Small clusters as plain objects, planned on in process."""

import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from extender.cluster.state import Cluster
from extender.kube.snapshot import load_objects, objects_in
from extender.model.policy import Policy
from extender.placement.profiles import OurSchedulers
from extender.rebalance.planning.planner import Scheduling, plan_round
from extender.rebalance.policy.loading import PLUGINS, read_rebalance_policy
from extender.rebalance.state.census import Census
from tests.harness import builders

NO_SCHEDULE = [{"key": "dedicated", "effect": "NoSchedule"}]


def policy_of(plugins, evictor=None, **settings):
    """`plugins` maps names to args, in the order in which they run."""
    configured = plugins | {"DefaultEvictor": evictor}
    profile = {
        "pluginConfig": [{"name": name, "args": args} for name, args in configured.items()],
        "plugins": {
            point: {"enabled": [name for name in plugins if PLUGINS[name].point == point]}
            for point in ("deschedule", "balance")
        },
    }
    document = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [profile]}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "policy.json"
        path.write_text(json.dumps(document | settings))
        return read_rebalance_policy(path)


def owned(pod, app, kind="ReplicaSet"):
    pod["metadata"]["labels"]["app"] = app
    pod["metadata"]["ownerReferences"] = [{"kind": kind, "name": app, "controller": True}]
    return pod


def replicas(app, nodes, kind="ReplicaSet", **options):
    """APP-0, APP-1 and so on, one for each entry of `nodes`."""
    return [owned(builders.pod(f"{app}-{n}", node=on, **options), app, kind) for n, on in enumerate(nodes)]


def budget(app, allowed):
    return builders.disruption_budget(app, {"app": app}) | {"status": {"disruptionsAllowed": allowed}}


def routes(plan):
    """How many pods go from where to where."""
    return Counter((move.pod.node, move.to) for move in plan.moves)


def movers(plan):
    return sorted(move.pod.name for move in plan.moves)


def says(plan, text):
    return any(text in note for note in plan.notes)


class InProcessPlanner:
    def __init__(self, *objects, steered=True, shared_gpus=False, config=None, usage=None):
        self.objects = list(objects)
        self.scheduling = Scheduling(
            Policy.model_validate(config or {}), OurSchedulers(("default-scheduler",) if steered else ())
        )
        self.shared_gpus = shared_gpus
        self.usage = usage or {}

    def named(self, kind):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    def survey(self, cluster=None):
        census = Census(cluster := cluster or Cluster(shared_gpus=self.shared_gpus))
        load_objects(cluster, objects_in(self.objects), census.witness)
        return replace(census.survey(), usage=self.usage)

    def plan(self, policy):
        return plan_round(self.survey(), policy, self.scheduling)

    def apply(self, plan):
        """Each replacement lands as planned, under the old name, and each Pending pod gets its room."""
        pods = self.named("Pod")
        for batch in plan.batches:
            for move in batch.moves:
                pods[move.pod.name]["spec"]["nodeName"] = move.to
            if batch.beneficiary:
                pods[batch.beneficiary.placed.name]["spec"]["nodeName"] = batch.beneficiary.placed.node

    def pods_per_node(self):
        return Counter(pod["spec"].get("nodeName") for pod in self.named("Pod").values())
