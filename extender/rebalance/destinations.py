"""Where a pod's replacement would go, by the rules and scores of the scheduler that would place it."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import orjson

from extender.cluster.arrays import Floats, Mask, Slots
from extender.model.incoming import Incoming, read_incoming
from extender.model.pods import Pod
from extender.placement import rules, scores, volumes
from extender.placement.engine import Engine
from extender.placement.question import Question, Rule
from extender.rebalance.residents import Resident

_TEMPLATES_KEPT = 8192
_ABOUT_VOLUMES = (volumes.claims, volumes.attach_limits)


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

    def find(self, resident: Resident, helpful: Mask, keeps_wishes: bool = False) -> Pod | str:
        """The replacement on one of the helpful nodes, or why it would not end up on one.

        With `keeps_wishes`, only nodes that meet its preferences as well as its own node does will do.
        """
        if not helpful.any():
            return "no node that would help has room"
        steered = self.steers(resident)
        asked = self.question(
            resident, np.flatnonzero(helpful) if steered else self._cluster.nodes.all_slots()
        )
        with self._cluster.without([resident.pod.uid]):
            verdict = rules.judge(asked, self.rules_for(resident))
            feasible = asked.slots[verdict.passing]
            if not len(useful := feasible[helpful[feasible]]):
                return _why_none(verdict, helpful[asked.slots])
            if keeps_wishes and not len(useful := self._no_worse(asked, useful, resident.pod.node)):
                return "every node that would help suits its preferences less"
            if not steered:
                return self._stock_choice(replace(asked, slots=feasible), useful)
            best = useful[
                self._engine.score_feasible(asked.incoming, useful).argmax() if len(useful) > 1 else 0
            ]
            return self._engine.placed_on(asked.incoming, self._cluster.nodes.names[best])

    def _stock_choice(self, question: Question, useful: Slots) -> Pod | str:
        totals = _total(question, scores.stock_parts(question))
        winners = question.slots[totals == totals.max()]  # kube-scheduler picks among these at random
        if not np.isin(winners, useful).all():
            return "its scheduler does not call kube-extender, and would not pick a node that helps"
        return replace(question.incoming.pod, node=self._cluster.nodes.names[winners[0]])

    def _no_worse(self, question: Question, slots: Slots, source: str) -> Slots:
        question = replace(question, slots=np.append(slots, self._cluster.nodes.slot_of(source)))
        totals = _total(question, scores.wish_parts(question))
        return np.compress(totals[:-1] >= totals[-1], slots)


def _total(question: Question, parts: list[scores.Part]) -> Floats:
    return scores.total(parts, len(question.slots))


def _why_none(verdict: rules.Verdict, helpful: Mask) -> str:
    commonest, _ = max(verdict.refusals, key=lambda each: np.count_nonzero(each[1] & helpful))
    return f"no node that would help takes it ({commonest.reason})"
