"""Where a pod's replacement would go, by the rules and scores of the scheduler that would place it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import orjson

from extender.cluster.arrays import Floats, Ints, Mask, Slots
from extender.model.parsing.times import timestamp_text
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import Pod
from extender.placement import profiles, rules
from extender.placement.cycle_state import CycleState
from extender.placement.engine import Engine
from extender.placement.filters import volumes
from extender.placement.filters.unevaluated import evaluated
from extender.placement.profiles import OurSchedulers
from extender.placement.rule import Rule
from extender.placement.scoring import scores, stock_scores
from extender.placement.scoring.whole_cards import whole_cards
from extender.rebalance.state.residents import Resident

_TEMPLATES_KEPT = 8192  # parsed; replicas share one
_ABOUT_VOLUMES = (volumes.claims, volumes.attach_limits)

# Scores, none of which a move may make worse.
Preferences: TypeAlias = Callable[[CycleState], list[Ints | Floats]]


def every_preference(state: CycleState) -> list[Ints | Floats]:
    """Not summed, or one plugin could give up a preference that another would move the pod back for."""
    return [part.points for part in scores.preference_parts(state)]


def firm_preferences(state: CycleState) -> list[Ints | Floats]:
    """Those that even a move for another pod's sake keeps."""
    return [points for points in (stock_scores.soft_taints(state), whole_cards(state)) if points is not None]


class Destinations:
    def __init__(self, engine: Engine, schedulers: OurSchedulers, checks_volumes: bool = True) -> None:
        self._engine = engine
        self._cluster = engine.cluster
        self._schedulers = schedulers
        self._skipped = () if checks_volumes else _ABOUT_VOLUMES
        self._parsed = lru_cache(_TEMPLATES_KEPT)(self._parse)

    def replacement(self, resident: Resident) -> PodInfo:
        """Under the UID of the pod that it replaces, so that the two never compete.

        A pod that is waiting stands for itself, and so keeps its age, by which its rules relax and it
        has its place in line. Any other's replacement is new.
        """
        parsed = self._parsed(resident.template)
        if parsed.spread_rules and not resident.pod.node and math.isfinite(resident.created):
            parsed = self._parsed(resident.template, timestamp_text(resident.created))
        since = self._cluster.wall_clock() if resident.pod.node else resident.pod.since
        pod_info = replace(parsed, pod=replace(resident.pod, node="", shares=None, since=since))
        self._cluster.resolver.update(pod_info)
        return pod_info

    def state(self, resident: Resident, slots: Slots) -> CycleState:
        pod_info = self._profile_of(resident).view_of(self.replacement(resident))
        return self._engine.state(pod_info, slots)

    def steers(self, resident: Resident) -> bool:
        is_active = self._engine.policy.enforcement == "active"
        return is_active and self._profile_of(resident) is profiles.WHOLE_CYCLE

    def rules_for(self, resident: Resident) -> tuple[Rule, ...]:
        return self._filters_of(self._profile_of(resident))

    def filter(self, resident: Resident, slots: Slots) -> rules.Verdict:
        return self._engine.filter(self.state(resident, slots).pod_info, slots, self.rules_for(resident))

    def find(self, resident: Resident, helpful: Mask, kept: Preferences | None = None) -> Pod | str:
        """The replacement on one of the helpful nodes, or why it would not end up on one."""
        slots = np.flatnonzero(helpful) if self.steers(resident) else self._cluster.nodes.all_slots()
        return self._choose(resident, slots, helpful, kept)

    def likeliest(self, resident: Resident, nodes: Mask) -> Pod | str:
        """For a replacement that needs a place, and may as well take another."""
        return self._choose(resident, np.flatnonzero(nodes), nodes, None)

    def _choose(self, resident: Resident, slots: Slots, helpful: Mask, kept: Preferences | None) -> Pod | str:
        if not helpful.any():
            return "no node that would help has room"
        state, nodes = self.state(resident, slots), self._cluster.nodes
        with self._cluster.what_if(without=[resident.pod.uid]):
            verdict = rules.run_filters(state, self.rules_for(resident))
            feasible = slots[verdict.passing]
            if not len(useful := feasible[helpful[feasible]]):
                return _why_none(verdict, helpful[slots])
            if kept and not len(useful := self._no_worse(state, useful, resident.pod.node, kept)):
                return "every node that would help suits its preferences less"
            if self.steers(resident):
                return self._best_place(state.pod_info, useful)
            # With the extender switched off, the name may be the built-in scheduler's or a kube-scheduler's.
            is_either = self._profile_of(resident) is profiles.WHOLE_CYCLE
            if is_either and nodes.slot_of(self._engine.best_node(state.pod_info, feasible)) not in useful:
                return "it is not steered, and the built-in scheduler would not pick a node that helps"
            state = replace(state, pod_info=profiles.STOCK.view_of(state.pod_info))
            if is_either or any(refusal.unevaluated for refusal, _ in verdict.refusals):
                # kube-scheduler may well pick a node that we refuse or cannot evaluate.
                certain = tuple(map(evaluated, self._filters_of(profiles.STOCK)))
                feasible = slots[rules.run_filters(state, certain).passing]
            return self._stock_choice(replace(state, slots=feasible), useful)

    def expected_place(self, waiting: Resident, feasible: Slots) -> Pod:
        """Where its own scheduler would put a pod that fits."""
        state = self.state(waiting, feasible)
        if self._profile_of(waiting) is profiles.STOCK:
            feasible = feasible[[scores.total(scores.stock_parts(state), len(feasible)).argmax()]]
        return self._best_place(state.pod_info, feasible)

    def _parse(self, template: bytes, created: str = "") -> PodInfo:
        raw = orjson.loads(template)
        if created:
            raw["metadata"]["creationTimestamp"] = created
        return read_pod_info(raw, self._engine.policy)

    def _profile_of(self, resident: Resident) -> profiles.Profile:
        return self._schedulers.profile_of(resident.scheduler, lambda: self._parsed(resident.template).gpus)

    def _filters_of(self, profile: profiles.Profile) -> tuple[Rule, ...]:
        return tuple(rule for rule in profile.filters if rule not in self._skipped)

    def _best_place(self, pod_info: PodInfo, feasible: Slots) -> Pod:
        return self._engine.placed_on(pod_info, self._engine.best_node(pod_info, feasible))

    def _stock_choice(self, state: CycleState, useful: Slots) -> Pod | str:
        pod_info, nodes = state.pod_info, self._cluster.nodes
        totals = scores.total(scores.stock_parts(state), len(state.slots))
        winners = state.slots[totals == totals.max()]  # kube-scheduler picks among these at random
        if not nodes.mask_of(useful)[winners].all():
            return "its scheduler does not call kube-extender, and would not pick a node that helps"
        if (request := pod_info.share_request) and (request.is_share or nodes.cards.shared[winners].any()):
            return "its scheduler does not call kube-extender, so nothing is known to give it a shared card"
        return replace(pod_info.pod, node=nodes.names[winners[0]])

    def _no_worse(self, state: CycleState, slots: Slots, source: str, kept: Preferences) -> Slots:
        no_worse = np.ones(len(slots), dtype=np.bool_)
        for points in kept(replace(state, slots=np.append(slots, self._cluster.nodes.slot_of(source)))):
            no_worse &= points[:-1] >= points[-1]
        return np.compress(no_worse, slots)


def _why_none(verdict: rules.Verdict, helpful: Mask) -> str:
    commonest, _ = max(verdict.refusals, key=lambda each: np.count_nonzero(each[1] & helpful))
    return f"no node that would help takes it ({commonest.reason})"
