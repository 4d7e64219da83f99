"""Gives the pods at the head of a queue their nodes, one after another, as the verbs would."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from extender.actions.pacing import SLICE_SECONDS
from extender.actions.plan_ahead.scheduler_queue import QueuedPod
from extender.cluster.transaction import Transaction
from extender.model.pod.info import PodInfo
from extender.model.pod.rationale import Rationale
from extender.model.pod.record import Pod
from extender.model.pod.replicas import ReplicaReader
from extender.placement.cycle import Cycle
from extender.placement.engine import Engine
from extender.placement.preemption.victim_policy import VictimPolicy
from extender.placement.reasons import with_verdict
from extender.placement.scoring.scores import has_opinion
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)

# Filter has the last word on a planned node. This only bounds how long a wrong nomination stays.
RECHECK_SECONDS = 0.5


@dataclass(slots=True)
class Choice:
    pod_info: PodInfo
    made_at: float
    checked_at: float
    why: Rationale


class Planner:
    def __init__(self, engine: Engine, may_plan: Callable[[PodInfo], bool]) -> None:
        self.choices: dict[str, Choice] = {}  # by UID, in the order made. `holds.queued` has the nodes
        self._engine = engine
        self._cluster = engine.cluster
        self._may_plan = may_plan
        self._reader = ReplicaReader()

    def drop(self, uid: str) -> Pod | None:
        self.choices.pop(uid, None)
        return self._cluster.holds.queued.pop(uid, None)

    def is_due(self) -> bool:
        oldest = min((each.checked_at for each in self.choices.values()), default=math.inf)
        return self._cluster.clock() - oldest > RECHECK_SECONDS

    def unplanned(self, head: list[QueuedPod]) -> list[QueuedPod]:
        """A gang's plan has reserved the room of its members."""
        holds = self._cluster.holds
        return [
            each
            for each in head
            if not (each.fits_nowhere or each.pod.uid in holds.queued or each.pod.uid in holds.planned)
        ]

    def extend(self, lines: Iterable[list[QueuedPod]]) -> bool:
        """Plans for one slice of time. Whether that was too short."""
        cluster, until = self._cluster, time.perf_counter() + SLICE_SECONDS
        cluster.expire_expected()
        cycle = self._cycle()
        with cluster.what_if() as what_if:
            self._recheck(cycle, what_if, until)
            for line in lines:
                for queued in line:
                    if time.perf_counter() > until:
                        return True
                    if not self._plan(cycle, what_if, queued):
                        break  # a nomination for a later pod could take the room that this one needs
        return False

    def fit_in(self, pod_info: PodInfo, names: list[str]) -> Rationale | None:
        """For a pod that kube-scheduler has come to unplanned: its best node if it is to upset no plan."""
        cluster = self._cluster
        if not ((planned := cluster.holds.queued_against(pod_info.pod)) and self._may_plan(pod_info)):
            return None
        cluster.drop_expected(pod_info.pod.uid)
        cycle, slots = self._cycle(), cluster.nodes.slots_of(names)
        if not has_opinion(cycle.engine.state(pod_info, slots)):
            return None
        with cluster.what_if(beside=planned):
            verdict = cycle.filter(pod_info, cycle.ahead_of([pod_info]), slots)
            if not len(passing := slots[verdict.passing]):
                return None
            not_offered = len(cluster.nodes.all_slots()) - len(slots)
            return with_verdict(cycle.engine.choose(pod_info, passing), verdict, not_offered)

    def _cycle(self) -> Cycle:
        """Made afresh, since a copy of the engine would keep a policy that has been replaced."""
        return Cycle(replace(self._engine, counts_expected=True))

    def _recheck(self, cycle: Cycle, what_if: Transaction, until: float) -> None:
        now = self._cluster.clock()
        for uid, choice in list(self.choices.items()):
            placed, pod_info = self._cluster.holds.queued[uid], choice.pod_info
            if now - choice.checked_at > RECHECK_SECONDS and time.perf_counter() < until:
                choice.checked_at, fits = now, None
                with contained(log, "cannot check a pod's planned node", placed):
                    fits = cycle.place_on(pod_info, placed.node, cycle.ahead_of([pod_info]))
                if not fits:
                    self.drop(uid)
                    continue
            what_if.add(placed)

    def _plan(self, cycle: Cycle, what_if: Transaction, queued: QueuedPod) -> bool:
        """Whether the pods behind it may be planned."""
        with contained(log, "cannot plan ahead for a pod", queued.pod):
            pod_info = self._reader.read(queued.raw, self._engine.policy)
            state = cycle.engine.state(pod_info)
            if queued.pod.nominated_node or not (self._may_plan(pod_info) and has_opinion(state)):
                return False
            verdict = cycle.filter(pod_info, cycle.ahead_of([pod_info]), state.slots)
            if any(refusal.unevaluated for refusal, _ in verdict.refusals):
                return False
            if not verdict.passing.any():
                victims = VictimPolicy(self._cluster, pod_info.pod.priority)
                may_preempt = pod_info.may_preempt and victims.any_on(state.slots[verdict.resolvable()]).any()
                queued.fits_nowhere = not may_preempt
                return queued.fits_nowhere
            why = with_verdict(cycle.engine.choose(pod_info, state.slots[verdict.passing]), verdict)
            placed, now = (
                cycle.engine.placed_on(pod_info, why.node, counts_expected=True),
                self._cluster.clock(),
            )
            what_if.add(placed)
            self._cluster.holds.queued[placed.uid] = placed
            self.choices[placed.uid] = Choice(pod_info, now, now, why)
            return True
        queued.fits_nowhere = True  # so that the fault is logged once
        return False
