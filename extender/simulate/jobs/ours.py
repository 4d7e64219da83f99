"""kube-extender's own admission, rules, scores and held room, on a cluster in memory."""

import math
from collections.abc import Iterator
from dataclasses import replace

from extender.cluster.state import Cluster
from extender.model.jobs import GANG_SIZE
from extender.model.nodes import read_node
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.placement import rules
from extender.placement.cycle import Cycle
from extender.placement.decision import Placement
from extender.placement.engine import Engine
from extender.placement.queueing.holding import Holder
from extender.placement.queueing.line import WaitingJob
from extender.placement.steps import complete
from extender.simulate.jobs.replay import Start
from extender.simulate.jobs.trace import GPUS_PER_NODE, TraceJob
from extender.simulate.objects import GPU, node_object, pod_object
from extender.simulate.workload import CARD, Machine, PodType

_EPOCH = 86400  # a trace starts at 0, and time 0 stands for the head of the line
_LOOK_AGAIN_SECONDS = 600  # a server looks every few seconds, which changes little and would take hours here


class Ours:
    """Jobs are tried oldest first. A duration is seen only if it is declared."""

    def __init__(self, nodes: int, policy: Policy, declares_durations: bool) -> None:
        self.wakes_at = math.inf
        self._now = 0
        self._cluster = cluster = Cluster(clock=lambda: self._now)
        cluster.wall_clock, cluster.knows_pods = lambda: self._now + _EPOCH, True
        for position in range(nodes):
            machine = Machine(node_name(position), 1000, 1024, GPUS_PER_NODE, "GPU")
            cluster.set_node(read_node(node_object(machine, shared=False)))
        self._engine = Engine(cluster, policy, offline=True)
        self._cycle = Cycle(self._engine, rules.WITHOUT_VOLUMES)
        self._holder = Holder(self._engine, rules.WITHOUT_VOLUMES)
        self._declares_durations = declares_durations
        self._positions = {node_name(position): position for position in range(nodes)}
        self._waiting: dict[TraceJob, WaitingJob] = {}

    def submit(self, job: TraceJob) -> None:
        raw = pod_object(job.name, PodType(0, 0, job.gpus_per_pod, CARD))
        raw["spec"]["terminationGracePeriodSeconds"] = 0
        if self._declares_durations:
            raw["spec"]["activeDeadlineSeconds"] = job.seconds
        if job.pods > 1:
            raw["metadata"] |= {"labels": {"job-name": job.name}, "annotations": {GANG_SIZE: str(job.pods)}}
        like, since = read_pod_info(raw, self._engine.policy), job.submitted + _EPOCH
        members = [replace(like, pod=replace(like.pod, uid=uid, since=since)) for uid in _uids(job)]
        for member in members:
            self._cluster.set_pod(member.pod)
        self._waiting[job] = WaitingJob(members)

    def finish(self, start: Start) -> None:
        for uid in _uids(start.job):
            self._cluster.remove_pod(uid)

    def start_jobs(self, now: int) -> Iterator[Start]:
        self._now = now
        if self._cluster.holds.holding:  # as a server does before it answers for a pod
            self._hold()
        while True:
            starts = list(self._start_in_order())
            yield from starts
            is_settled = self._cluster.holds.holding and not starts
            if is_settled or not self._hold():
                break
        due = (self._holder.may_hold_at(job) - _EPOCH for job in self._waiting.values())
        self.wakes_at = min((when for when in due if when > now), default=math.inf)
        if self._cluster.holds.holding:
            self.wakes_at = min(self.wakes_at, now + _LOOK_AGAIN_SECONDS)

    def _hold(self) -> bool:
        """Whether that released any room."""
        before = self._cluster.holds.held()
        self._cluster.hold_room(after := complete(self._holder.choose(list(self._waiting.values()))))
        return any(node not in after or after[node].start != each.start for node, each in before.items())

    def _start_in_order(self) -> Iterator[Start]:
        cluster = self._cluster
        holders = {each.owner for each in cluster.holds.held().values()}
        refused: dict[int, int] = {}  # by GPUs, the shortest deadline: a like job behind it fares no better
        free = self._free_gpus()
        for job, waiting in list(self._waiting.items()):
            deadline = waiting.first.pod.deadline_seconds
            if len(free) < job.pods or free[job.pods - 1] < job.gpus_per_pod:
                continue
            if deadline >= refused.get(job.gpus, math.inf) and waiting.owner not in holders:
                continue
            if not (placements := self._placements(waiting)):
                refused[job.gpus] = min(deadline, refused.get(job.gpus, deadline))
                continue
            del self._waiting[job]
            for each in placements:
                cluster.set_pod(replace(each.pod, since=cluster.wall_clock()))
            free, refused = self._free_gpus(), {} if waiting.owner in holders else refused
            yield Start(job, self._now, [self._positions[each.node] for each in placements])

    def _placements(self, job: WaitingJob) -> list[Placement]:
        fits = not self._cluster.holds.holding or self._cycle.most_that_fit(job.members) == len(job.members)
        return complete(self._cycle.decide(job.members, may_preempt=False)).placements if fits else []

    def _free_gpus(self) -> list[int]:
        """Of each node, the most first."""
        free = self._cluster.nodes.allocatable_of(GPU) - self._cluster.assumed.requested(GPU)
        return sorted(free.tolist(), reverse=True)


def node_name(position: int) -> str:
    return f"node-{position}"


def _uids(job: TraceJob) -> list[str]:
    return [f"{index}/{job.name}" for index in range(job.pods)]
