"""The whole scheduling cycle for a pod or a gang. It returns a plan and changes nothing."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np

from extender.cluster.arrays import Slots
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.admission.phase import admit
from extender.placement.decision import Decision, Placement
from extender.placement.devices.card_choice import cards_still_fit
from extender.placement.engine import Engine
from extender.placement.hosts import possible_hosts
from extender.placement.preemption.eviction_search import cheapest_eviction
from extender.placement.preemption.gang_victims import GangVictims
from extender.placement.preemption.victim_policy import LOWEST_PRIORITY, VictimPolicy
from extender.placement.reasons import with_verdict
from extender.placement.room_search import RoomSearch
from extender.placement.rule import Rule
from extender.placement.seats import by_template, count_seats, in_placing_order
from extender.placement.steps import Steps
from extender.placement.summary import why_not

_MIN_NODES_TO_SCORE = 100  # as in kube-scheduler, whatever percentageOfNodesToScore says


class Cycle:
    def __init__(
        self,
        engine: Engine,
        applied: tuple[Rule, ...] = rules.ALL,
        may_evict: Callable[[Pod], bool] = lambda pod: True,
        may_break_budgets: bool = True,
    ) -> None:
        """The last two narrow a gang's choice of victims."""
        self.engine = engine
        self._applied = applied
        self._may_evict = may_evict
        self._may_break_budgets = may_break_budgets
        self._cluster = engine.cluster
        self._next_node = 0

    def decide(self, members: Sequence[PodInfo], may_preempt: bool) -> Steps[Decision]:
        """Admission, and then a plan."""
        needed, obstacle, retry_at = admit(self.engine, members)
        if obstacle:
            return Decision([], [(each, obstacle) for each in members], retry_at)
        return (yield from self.plan(members, needed, may_preempt))

    def plan(self, members: Sequence[PodInfo], quorum: int, may_preempt: bool) -> Steps[Decision]:
        """Places at least `quorum` of the members, or none.

        If the cluster changes between its steps, the plan needs to be confirmed.
        """
        alone = len(members) == 1
        for each in members:
            self._cluster.resolver.update(each)
        for order in self.orders(members):
            plan = yield from self._try(order, quorum, may_preempt and alone)
            if not (lacks_room := len(plan.placements) < quorum):
                break
        if lacks_room and may_preempt and not alone and (found := (yield from self.preempt(members, quorum))):
            seated, reason = {each.pod_info for each in found}, plan.refused[0][1]
            return Decision(found, [(each, reason) for each in members if each not in seated])
        if len(plan.placements) >= quorum:
            return plan
        reason = plan.refused[0][1]
        if not alone:
            reason = f"the pod group needs {quorum} pods at once; {len(plan.placements)} fit, then {reason}"
        return Decision([], [(pod_info, reason) for pod_info in members])

    def preempt(self, members: Sequence[PodInfo], quorum: int) -> Steps[list[Placement]]:
        """For a gang: `quorum` placements with their victims, or none."""
        cluster, slots = self._cluster, self._cluster.nodes.all_slots()
        highest = max((each.pod.priority for each in members if each.may_preempt), default=LOWEST_PRIORITY)
        if not VictimPolicy(cluster, highest).any_on(slots).any():
            return []
        ahead = self.ahead_of(members)
        promised = [*ahead, *cluster.holds.reserved_against(members[0].pod)]
        hosts, place_on = partial(self.hosts, ahead=ahead), partial(self.place_on, ahead=ahead)
        needs_all = quorum == len(members)
        may_lose = VictimPolicy.by_priority(self.engine, members[0].pod).keeps_guarantees
        for keeps_budgets in (True, False):
            victims = GangVictims(self.engine, hosts, promised, self._may_evict, keeps_budgets, needs_all)
            search = RoomSearch(cluster, place_on, victims.seats_for, victims.all_on, keeps_budgets, may_lose)
            found = yield from search.run(self.orders(members), quorum)
            if found or not (self._may_break_budgets and any(cluster.budgets)):
                break
        return found

    def orders(self, members: Sequence[PodInfo]) -> Iterator[list[PodInfo]]:
        """In which to place them: the largest first, and if that fails, those with the fewest nodes first."""
        yield (by_size := in_placing_order(members))
        if len(members) > 1 and len(kinds := {each.kind: each for each in members}) > 1:
            choices = {kind: len(self.hosts([each], [])) for kind, each in kinds.items()}
            if (order := sorted(by_size, key=lambda m: (m.needs_company, choices[m.kind]))) != by_size:
                yield order

    def hosts(self, alike: Sequence[PodInfo], ahead: list[Pod]) -> Slots:
        """The nodes on which one of these alike pods fits, or might with other pods gone."""
        slots = self._cluster.nodes.all_slots()
        distinct = {each.pod.footprint.claims: each for each in alike}.values()
        verdicts = (self.filter(each, ahead, slots) for each in distinct)
        return slots[np.logical_or.reduce([each.passing | each.resolvable() for each in verdicts])]

    def place_on(self, pod_info: PodInfo, node: str, ahead: list[Pod]) -> Placement | None:
        fits = self._fits_on(pod_info, ahead, node)
        return self._with_cards(Placement(pod_info, node), ahead) if fits else None

    def most_that_fit(self, members: Sequence[PodInfo]) -> int:
        """A quick upper bound, with no victims. It is exact if only amounts keep alike members apart."""
        ahead, slots, most = self.ahead_of(members), self._cluster.nodes.all_slots(), 0
        for alike in by_template(members):
            state = self.engine.state(first := alike[0])
            if first.needs_company or first.constraints or first.spread_rules or first.pod.footprint.claims:
                state.slots = possible_hosts(state)  # a node that refuses this one now may take another later
            else:
                state.slots = slots[self.filter(first, ahead, slots).passing]
            most += min(int(count_seats(state).clip(max=len(alike)).sum()), len(alike))
        return most

    def ahead_of(self, members: Sequence[PodInfo]) -> list[Pod]:
        lowest = min(members, key=lambda each: each.pod.priority)
        return self._ahead_of(lowest, {each.pod.uid for each in members})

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
        holds = self._cluster.holds
        # A member that took a fellow's reserved room would leave that one with no reservation of use.
        promised = [*(holds.reserved() if len(members) > 1 else ()), *holds.nominated.values()]
        nominated = {pod.uid: pod.node for pod in promised if pod.uid in uids}
        with self._cluster.what_if() as what_if:
            for count, pod_info in enumerate(members, 1):
                ahead = self._ahead_of(pod_info, uids)
                preempts = may_preempt and pod_info.may_preempt
                placement = yield from self._place(pod_info, ahead, nominated.get(pod_info.pod.uid), preempts)
                if placement is None:
                    plan.refused.append(
                        (pod_info, why_not(self.engine.state(pod_info), ahead, self._applied))
                    )
                    if len(members) - len(plan.refused) < quorum:
                        break
                else:
                    plan.placements.append(placement := self._with_cards(placement, ahead))
                if count < len(members):
                    if placement:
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
            why = with_verdict(self.engine.choose(pod_info, feasible), verdict)
            return Placement(pod_info, why.node, why=why)
        if not preempts:
            return None
        with self._cluster.what_if(beside=ahead):
            fits_on = partial(self._fits_on, pod_info, [])
            policy = VictimPolicy.by_priority(self.engine, pod_info.pod)
            resolvable = self._rotated(slots[verdict.resolvable()])
            found = yield from cheapest_eviction(policy, pod_info.pod, resolvable, fits_on)
        return found and Placement(pod_info, *found)

    def _with_cards(self, placement: Placement, ahead: list[Pod]) -> Placement:
        pod_info, node, victims, *_ = placement
        if not self.engine.needs_cards(pod_info, node):
            return placement
        with self._cluster.what_if(without=[pod.uid for pod in victims], beside=ahead):
            return placement._replace(shares=self.engine.placed_on(pod_info, node).shares)

    def filter(self, pod_info: PodInfo, ahead: list[Pod], slots: Slots) -> rules.Verdict:
        verdict = self.engine.filter(pod_info, slots, self._applied)
        if not ahead:
            return verdict
        # A nominee takes room but may never arrive, so it cannot be what satisfies an affinity.
        with self._cluster.what_if(beside=ahead):
            crowded = self.engine.filter(pod_info, slots, self._applied)
        further = [(refusal, refused & verdict.passing) for refusal, refused in crowded.refusals]
        return rules.Verdict(verdict.passing & crowded.passing, verdict.refusals + further)

    def _fits_on(self, pod_info: PodInfo, ahead: list[Pod], node: str) -> bool:
        return bool(self.filter(pod_info, ahead, self._cluster.nodes.slots_of([node])).passing[0])

    def _enough_are_leaving(self, pod_info: PodInfo, ahead: list[Pod], node: str) -> list[Pod]:
        leaving = VictimPolicy(self._cluster, pod_info.pod.priority).leaving(node)
        with self._cluster.what_if(without=[pod.uid for pod in leaving]):
            return leaving if leaving and self._fits_on(pod_info, ahead, node) else []

    def _sample(self, feasible: Slots, nodes: int) -> Slots:
        percentage = self.engine.policy.scheduler.percentage_of_nodes_to_score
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
