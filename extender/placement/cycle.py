"""The whole scheduling cycle for a pod or a gang. It returns a plan and changes nothing."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Slots
from extender.model.gpu.shares import Shares
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.admission.phase import admit
from extender.placement.devices.card_choice import cards_still_fit
from extender.placement.engine import Engine
from extender.placement.preemption.eviction_search import cheapest_eviction
from extender.placement.preemption.victim_policy import VictimPolicy
from extender.placement.rule import Rule
from extender.placement.steps import Steps
from extender.placement.summary import why_not

_MIN_NODES_TO_SCORE = 100  # as in kube-scheduler, whatever percentageOfNodesToScore says


class Placement(NamedTuple):
    pod_info: PodInfo
    node: str
    victims: Sequence[Pod] = ()  # the pod has to wait until these are gone
    shares: Shares | None = None

    @property
    def pod(self) -> Pod:
        return replace(self.pod_info.pod, node=self.node, shares=self.shares)


class Decision(NamedTuple):
    placements: list[Placement]
    refused: list[tuple[PodInfo, str]]
    retry_at: float | None = None  # by the wall clock, if time alone may end the refusal

    @property
    def needs_victims(self) -> bool:
        return any(placement.victims for placement in self.placements)


class Cycle:
    def __init__(self, engine: Engine, applied: tuple[Rule, ...] = rules.ALL) -> None:
        self._applied = applied
        self._engine = engine
        self._cluster = engine.cluster
        self._next_node = 0

    def decide(self, members: Sequence[PodInfo], may_preempt: bool) -> Steps[Decision]:
        """Admission, and then a plan."""
        needed, obstacle, retry_at = admit(self._cluster, members)
        if obstacle:
            return Decision([], [(each, obstacle) for each in members], retry_at)
        return (yield from self.plan(members, needed, may_preempt))

    def plan(self, members: Sequence[PodInfo], quorum: int, may_preempt: bool) -> Steps[Decision]:
        """Places at least `quorum` of the members, or none.

        If the cluster changes between its steps, the plan needs to be confirmed.
        """
        by_size = sorted(members, key=lambda m: size_order(m.pod, sum(m.gpus.values())), reverse=True)
        # A gang is first tried with no victims. For a lone pod, `_place` does that anyway.
        alone = len(members) == 1
        plan = yield from self._try(by_size, quorum, may_preempt and alone)
        if len(plan.placements) < quorum and may_preempt and not alone:
            preempting = yield from self._try(by_size, quorum, may_preempt=True)
            if len(preempting.placements) >= quorum:
                return preempting
        if len(plan.placements) >= quorum:
            return plan
        reason = plan.refused[0][1]
        if not alone:
            reason = f"the pod group needs {quorum} pods at once; {len(plan.placements)} fit, then {reason}"
        return Decision([], [(pod_info, reason) for pod_info in members])

    def confirm(self, plan: Decision, settle: Callable[[Placement], None]) -> Steps[bool]:
        """Whether each placement still holds beside those before it. Each that does goes to `settle`."""
        cluster, uids = self._cluster, {each.pod_info.pod.uid for each in plan.placements}
        with cluster.what_if() as what_if:
            for placement in plan.placements:
                yield
                what_if.evict(placement.victims)
                ahead = self._ahead_of(placement.pod_info, uids)
                if not self._fits_on(placement.pod_info, ahead, placement.node):
                    return False
                with cluster.what_if(beside=[*ahead, placement.pod]):
                    if not cards_still_fit(cluster, placement.pod):
                        return False
                settle(placement)
                what_if.add(placement.pod)
        return True

    def _try(self, members: Sequence[PodInfo], quorum: int, may_preempt: bool) -> Steps[Decision]:
        plan, uids = Decision([], []), {pod_info.pod.uid for pod_info in members}
        nominated = {pod.uid: pod.node for pod in self._cluster.holds.nominated.values() if pod.uid in uids}
        with self._cluster.what_if() as what_if:
            for count, pod_info in enumerate(members, 1):
                ahead = self._ahead_of(pod_info, uids)
                preempts = may_preempt and pod_info.may_preempt and len(plan.placements) < quorum
                placement = yield from self._place(pod_info, ahead, nominated.get(pod_info.pod.uid), preempts)
                if placement is None:
                    plan.refused.append((pod_info, why_not(self._engine.state(pod_info), ahead)))
                    if len(members) - len(plan.refused) < quorum:
                        break
                else:
                    plan.placements.append(placement := self._with_cards(placement, ahead))
                if count < len(members):
                    if placement:
                        what_if.evict(placement.victims)
                        what_if.add(placement.pod)
                    yield
        return plan

    def _place(
        self, pod_info: PodInfo, ahead: list[Pod], nominated: str | None, preempts: bool
    ) -> Steps[Placement | None]:
        nodes = self._cluster.nodes
        if nominated and nodes.get(nominated):
            if self._fits_on(pod_info, ahead, nominated):
                return Placement(pod_info, nominated)
            if preempts and (leaving := self._enough_are_leaving(pod_info, ahead, nominated)):
                return Placement(pod_info, nominated, leaving)
        slots = nodes.all_slots()
        verdict = self.filter(pod_info, ahead, slots)
        if len(feasible := self._sample(slots[verdict.passing], len(slots))):
            return Placement(pod_info, self._engine.best_node(pod_info, feasible))
        if not preempts:
            return None
        with self._cluster.what_if(beside=ahead):
            fits_on = partial(self._fits_on, pod_info, [])
            policy = VictimPolicy(self._cluster, pod_info.pod.priority)
            resolvable = self._rotated(slots[verdict.resolvable()])
            found = yield from cheapest_eviction(policy, pod_info.pod, resolvable, fits_on)
        return found and Placement(pod_info, *found)

    def _with_cards(self, placement: Placement, ahead: list[Pod]) -> Placement:
        pod_info, node, victims, _ = placement
        if not self._engine.needs_cards(pod_info, node):
            return placement
        with self._cluster.what_if(without=[pod.uid for pod in victims], beside=ahead):
            return placement._replace(shares=self._engine.placed_on(pod_info, node).shares)

    def filter(self, pod_info: PodInfo, ahead: list[Pod], slots: Slots) -> rules.Verdict:
        verdict = self._engine.filter(pod_info, slots, self._applied)
        if not ahead:
            return verdict
        # A nominee takes room but may never arrive, so it cannot be what satisfies an affinity.
        with self._cluster.what_if(beside=ahead):
            crowded = self._engine.filter(pod_info, slots, self._applied)
        further = [(refusal, refused & verdict.passing) for refusal, refused in crowded.refusals]
        return rules.Verdict(verdict.passing & crowded.passing, verdict.refusals + further)

    def _fits_on(self, pod_info: PodInfo, ahead: list[Pod], node: str) -> bool:
        return bool(self.filter(pod_info, ahead, self._cluster.nodes.slots_of([node])).passing[0])

    def _enough_are_leaving(self, pod_info: PodInfo, ahead: list[Pod], node: str) -> list[Pod]:
        leaving = VictimPolicy(self._cluster, pod_info.pod.priority).leaving(node)
        with self._cluster.what_if(without=[pod.uid for pod in leaving]):
            return leaving if leaving and self._fits_on(pod_info, ahead, node) else []

    def _sample(self, feasible: Slots, nodes: int) -> Slots:
        percentage = self._engine.policy.scheduler.percentage_of_nodes_to_score
        wanted = max(nodes * percentage // 100, _MIN_NODES_TO_SCORE)
        if len(feasible) <= wanted:
            return feasible
        self._next_node += wanted
        return self._rotated(feasible)[:wanted]

    def _rotated(self, slots: Slots) -> Slots:
        """Each search starts at another node, so that one which stops early does not always see the same."""
        self._next_node += 1
        return np.roll(slots, -(self._next_node % max(len(slots), 1)))

    def _ahead_of(self, pod_info: PodInfo, planned: Collection[str]) -> list[Pod]:
        """The nominees whose room it may not take. The plan itself says where its own pods go."""
        return [pod for pod in self._cluster.holds.nominated_against(pod_info.pod) if pod.uid not in planned]


def size_order(pod: Pod, gpus: int) -> tuple[int, int, int]:
    """Of pods that must all find room, the largest is placed first, since it has the fewest choices."""
    return gpus, pod.demand.get("cpu", 0), pod.demand.get("memory", 0)
