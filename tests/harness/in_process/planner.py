"""The rebalancer's planner over a list of objects, and ways to read its plan."""

from collections import Counter
from dataclasses import replace

from extender.cluster.state import Cluster
from extender.kube.snapshot import load_objects
from extender.model.parsing.objects import objects_in
from extender.model.policy import Policy
from extender.placement.profiles import OurSchedulers
from extender.rebalance.planning.planner import Scheduling, plan_round
from extender.rebalance.state.census import Census


class InProcessPlanner:
    """Each plan starts afresh from `objects`, which a test may change in between.

    Unless `steered` is false, the pods of `scheduler_name` can be sent to a chosen node. `config` is what
    the extender's policy file would hold, and `now` stops the wall clock. With `as_snapshot`, volumes are
    checked only if the objects include claims, as for a snapshot file.
    """

    def __init__(
        self,
        *objects,
        scheduler_name="default-scheduler",
        steered=True,
        shared_gpus=False,
        config=None,
        usage=None,
        now=None,
        as_snapshot=False,
    ):
        self.objects = list(objects)
        schedulers = OurSchedulers((scheduler_name,) if steered else ())
        self.scheduling = Scheduling(Policy.model_validate(config or {}), schedulers)
        self.shared_gpus = shared_gpus
        self.usage = usage or {}
        self._now, self._as_snapshot = now, as_snapshot

    def named(self, kind):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    def survey(self, cluster=None):
        census = Census(cluster := cluster or Cluster(shared_gpus=self.shared_gpus))
        load_objects(cluster, objects_in(self.objects), census.witness)
        return replace(census.survey(), usage=self.usage)

    def plan(self, policy):
        cluster = Cluster(shared_gpus=self.shared_gpus)
        if self._now is not None:
            cluster.wall_clock = lambda: self._now
        survey, scheduling = self.survey(cluster), self.scheduling
        if self._as_snapshot:
            scheduling = Scheduling(scheduling.policy, scheduling.schedulers, cluster.catalog.claims.listed)
        return plan_round(survey, policy, scheduling)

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


def evicted(plan):
    """The names of the pods, in the plan's order."""
    return [move.pod.name for move in plan.moves]


def destinations(plan):
    """The node that each pod goes to, by the pod's name."""
    return {move.pod.name: move.to for move in plan.moves}


def routes(plan):
    """How many pods go from where to where."""
    return Counter((move.pod.node, move.to) for move in plan.moves)


def notes_of(plan):
    """The lines in which the plan explains itself, as one text."""
    return "\n".join(plan.notes)
