"""Where a pod's replacement would go, by the rules and scores of the scheduler that would place it."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
import orjson

from extender.cluster.arrays import Floats, Ints, Mask, Slots
from extender.model.incoming import Incoming, read_incoming
from extender.model.pods import Pod
from extender.placement import rules, scores, stock_scores, volumes
from extender.placement.engine import Engine
from extender.placement.question import Question, Rule
from extender.placement.unevaluated import evaluated, is_unevaluated
from extender.rebalance.residents import Resident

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
        self._parsed = lru_cache(_TEMPLATES_KEPT)(
            lambda text: read_incoming(orjson.loads(text), engine.policy)
        )

    def replacement(self, resident: Resident) -> Incoming:
        """Under the UID of the pod that it replaces, so that the two never compete."""
        return replace(self._parsed(resident.template), pod=replace(resident.pod, node="", shares=None))

    def question(self, resident: Resident, slots: Slots) -> Question:
        return Question(self._cluster, self._engine.policy, self.replacement(resident), slots)

    def steers(self, resident: Resident) -> bool:
        if (
            resident.scheduler not in self._steerable.schedulers
            or self._engine.policy.enforcement != "active"
        ):
            return False
        return not self._steerable.gpu_pods_only or bool(self._parsed(resident.template).gpus)

    def rules_for(self, resident: Resident) -> tuple[Rule, ...]:
        applied = rules.ALL if self.steers(resident) else rules.STOCK
        return tuple(rule for rule in applied if rule not in self._skipped)

    def judge(self, resident: Resident, slots: Slots) -> rules.Verdict:
        return self._engine.judge(self.replacement(resident), slots, self.rules_for(resident))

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
            if not self.steers(resident):
                if any(is_unevaluated(refusal) for refusal, _ in verdict.refusals):
                    # kube-scheduler can evaluate those nodes, and may well pick one.
                    certain = tuple(partial(evaluated, rule) for rule in self.rules_for(resident))
                    feasible = slots[rules.judge(asked, certain).passing]
                return self._stock_choice(replace(asked, slots=feasible), useful)
            return self.best_place(asked.incoming, useful)

    def best_place(self, incoming: Incoming, feasible: Slots) -> Pod:
        best = self._engine.score_feasible(incoming, feasible).argmax() if len(feasible) > 1 else 0
        return self._engine.placed_on(incoming, self._cluster.nodes.names[feasible[best]])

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
