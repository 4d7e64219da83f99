"""Where a pod's replacement would go, by the rules and scores of the scheduler that would place it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
import orjson

from extender.cluster.arrays import Floats, Ints, Mask, Slots
from extender.model.parsing.times import timestamp_text
from extender.model.pod.info import Incoming, read_incoming
from extender.model.pod.record import Pod
from extender.placement import profiles, rules
from extender.placement.cycle_state import Question
from extender.placement.engine import Engine
from extender.placement.filters import volumes
from extender.placement.filters.unevaluated import evaluated
from extender.placement.rule import Rule
from extender.placement.scoring import scores, stock_scores
from extender.rebalance.state.residents import Resident

_TEMPLATES_KEPT = 8192
_ABOUT_VOLUMES = (volumes.claims, volumes.attach_limits)

# Scores, none of which a move may make worse.
Wishes: TypeAlias = Callable[[Question], list[Ints | Floats]]


def every_wish(question: Question) -> list[Ints | Floats]:
    """One by one: were they weighed together, one plugin could trade away what another then restores."""
    return [part.points for part in scores.wish_parts(question)]


def soft_taints_alone(question: Question) -> list[Ints | Floats]:
    points = stock_scores.soft_taints(question)
    return [] if points is None else [points]


class Steerable(NamedTuple):
    """The pods about which their scheduler asks us."""

    schedulers: tuple[str, ...]
    gpu_pods_only: bool = False


class Destinations:
    def __init__(self, engine: Engine, steerable: Steerable, judges_volumes: bool = True) -> None:
        self._engine = engine
        self._cluster = engine.cluster
        self._steerable = steerable
        self._skipped = () if judges_volumes else _ABOUT_VOLUMES
        self._parsed = lru_cache(_TEMPLATES_KEPT)(self._parse)

    def replacement(self, resident: Resident) -> Incoming:
        """Under the UID of the pod that it replaces, so that the two never compete.

        A pod that is waiting stands for itself, and so keeps its age, by which its rules relax.
        """
        parsed = self._parsed(resident.template)
        if parsed.spread_rules and not resident.pod.node and math.isfinite(resident.created):
            parsed = self._parsed(resident.template, timestamp_text(resident.created))
        return replace(parsed, pod=replace(resident.pod, node="", shares=None))

    def question(self, resident: Resident, slots: Slots) -> Question:
        incoming = self._profile_of(resident).view_of(self.replacement(resident))
        return Question(self._cluster, self._engine.policy, incoming, slots)

    def steers(self, resident: Resident) -> bool:
        is_active = self._engine.policy.enforcement == "active"
        return is_active and self._profile_of(resident) is profiles.WHOLE_CYCLE

    def rules_for(self, resident: Resident) -> tuple[Rule, ...]:
        return self._filters_of(self._profile_of(resident))

    def judge(self, resident: Resident, slots: Slots) -> rules.Verdict:
        return self._engine.judge(self.question(resident, slots).incoming, slots, self.rules_for(resident))

    def find(self, resident: Resident, helpful: Mask, kept: Wishes | None = None) -> Pod | str:
        """The replacement on one of the helpful nodes, or why it would not end up on one."""
        slots = np.flatnonzero(helpful) if self.steers(resident) else self._cluster.nodes.all_slots()
        return self._choose(resident, slots, helpful, kept)

    def likeliest(self, resident: Resident, nodes: Mask) -> Pod | str:
        """For a replacement that needs a place, and may as well take another."""
        return self._choose(resident, np.flatnonzero(nodes), nodes, None)

    def _choose(self, resident: Resident, slots: Slots, helpful: Mask, kept: Wishes | None) -> Pod | str:
        if not helpful.any():
            return "no node that would help has room"
        asked = self.question(resident, slots)
        with self._cluster.what_if(without=[resident.pod.uid]):
            verdict = rules.judge(asked, self.rules_for(resident))
            feasible = slots[verdict.passing]
            if not len(useful := feasible[helpful[feasible]]):
                return _why_none(verdict, helpful[slots])
            if kept and not len(useful := self._no_worse(asked, useful, resident.pod.node, kept)):
                return "every node that would help suits its preferences less"
            if self.steers(resident):
                return self._best_place(asked.incoming, useful)
            # With the extender switched off, the name may be the built-in scheduler's or a kube-scheduler's.
            is_either = self._profile_of(resident) is profiles.WHOLE_CYCLE
            if is_either and self._best_slot(asked.incoming, feasible) not in useful:
                return "it is not steered, and the built-in scheduler would not pick a node that helps"
            asked = replace(asked, incoming=profiles.STOCK.view_of(asked.incoming))
            if is_either or any(refusal.unevaluated for refusal, _ in verdict.refusals):
                # kube-scheduler may well pick a node that we refuse or cannot evaluate.
                certain = tuple(map(evaluated, self._filters_of(profiles.STOCK)))
                feasible = slots[rules.judge(asked, certain).passing]
            return self._stock_choice(replace(asked, slots=feasible), useful)

    def expected_place(self, waiting: Resident, feasible: Slots) -> Pod:
        """Where its own scheduler would put a pod that fits."""
        question = self.question(waiting, feasible)
        if self._profile_of(waiting) is profiles.STOCK:
            feasible = feasible[[scores.total(scores.stock_parts(question), len(feasible)).argmax()]]
        return self._best_place(question.incoming, feasible)

    def _parse(self, template: bytes, created: str = "") -> Incoming:
        raw = orjson.loads(template)
        if created:
            raw["metadata"]["creationTimestamp"] = created
        return read_incoming(raw, self._engine.policy)

    def _profile_of(self, resident: Resident) -> profiles.Profile:
        calls_us = resident.scheduler in self._steerable.schedulers and (
            not self._steerable.gpu_pods_only or self._parsed(resident.template).gpus
        )
        return profiles.WHOLE_CYCLE if calls_us else profiles.STOCK

    def _filters_of(self, profile: profiles.Profile) -> tuple[Rule, ...]:
        return tuple(rule for rule in profile.filters if rule not in self._skipped)

    def _best_slot(self, incoming: Incoming, feasible: Slots) -> int:
        best = self._engine.score_feasible(incoming, feasible).argmax() if len(feasible) > 1 else 0
        return int(feasible[best])

    def _best_place(self, incoming: Incoming, feasible: Slots) -> Pod:
        return self._engine.placed_on(
            incoming, self._cluster.nodes.names[self._best_slot(incoming, feasible)]
        )

    def _stock_choice(self, question: Question, useful: Slots) -> Pod | str:
        incoming, nodes = question.incoming, self._cluster.nodes
        totals = scores.total(scores.stock_parts(question), len(question.slots))
        winners = question.slots[totals == totals.max()]  # kube-scheduler picks among these at random
        is_useful = np.zeros(nodes.capacity, dtype=np.bool_)
        is_useful[useful] = True
        if not is_useful[winners].all():
            return "its scheduler does not call kube-extender, and would not pick a node that helps"
        if (request := incoming.share_request) and (request.is_share or nodes.cards.shared[winners].any()):
            return "its scheduler does not call kube-extender, so nothing is known to give it a shared card"
        return replace(incoming.pod, node=nodes.names[winners[0]])

    def _no_worse(self, question: Question, slots: Slots, source: str, kept: Wishes) -> Slots:
        no_worse = np.ones(len(slots), dtype=np.bool_)
        for points in kept(replace(question, slots=np.append(slots, self._cluster.nodes.slot_of(source)))):
            no_worse &= points[:-1] >= points[-1]
        return np.compress(no_worse, slots)


def _why_none(verdict: rules.Verdict, helpful: Mask) -> str:
    commonest, _ = max(verdict.refusals, key=lambda each: np.count_nonzero(each[1] & helpful))
    return f"no node that would help takes it ({commonest.reason})"
