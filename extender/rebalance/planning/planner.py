"""From a survey of the cluster and a policy to a plan. No I/O, so a dry run is the same code."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from extender.model.policy import Policy
from extender.model.selectors import selector_from_text
from extender.placement.profiles import OurSchedulers
from extender.rebalance.planning.allowance import Allowance
from extender.rebalance.planning.destinations import Destinations
from extender.rebalance.planning.draft import Draft
from extender.rebalance.planning.plan import Plan
from extender.rebalance.planning.turn import Round, RoundIsFull, Turn
from extender.rebalance.policy.loading import RebalancePolicy
from extender.rebalance.policy.protections import Protections
from extender.rebalance.state.cautions import Cautions
from extender.rebalance.state.census import Survey


class Scheduling(NamedTuple):
    """How replacements will be placed."""

    policy: Policy
    schedulers: OurSchedulers
    checks_volumes: bool = True  # False for a snapshot that holds no claims


@contextmanager
def _without_collections() -> Iterator[None]:
    """Pauses the garbage collector: it would scan every pod of the survey and free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collections()
def plan_round(survey: Survey, policy: RebalancePolicy, scheduling: Scheduling) -> Plan:
    draft = Draft(survey, scheduling.policy, selector_from_text(policy.settings.node_selector))
    destinations = Destinations(draft.engine, scheduling.schedulers, scheduling.checks_volumes)
    shared = Round(draft, destinations, Allowance(policy.settings.limits, draft.cluster), Cautions(draft))
    if not policy.enabled:
        return Plan([], ["the policy enables no plugin"])
    if np.count_nonzero(draft.in_scope) < 2:
        return Plan([], ["fewer than two nodes are Ready and selected"])
    if reason := shared.allowance.used_up():
        return Plan([], [reason])
    turns = [Turn(shared, each.name, Protections(each.evictor, draft)) for each in policy.enabled]
    welcomes = (each.strategy.welcome(turn) for each, turn in zip(policy.enabled, turns, strict=True))
    shared.welcomes = list(filter(None, welcomes))
    try:
        for enabled, turn in zip(policy.enabled, turns, strict=True):
            planned = len(shared.batches)
            enabled.strategy.run(turn)
            if planned == len(shared.batches) and not shared.notes.has_any(enabled.name):
                turn.note("no pod needs to go")
    except RoundIsFull as reason:
        shared.notes.add("", str(reason))
    if not scheduling.checks_volumes:
        for move in Plan(shared.batches, []).moves:
            if move.to and move.pod.footprint.claims:
                shared.notes.add("", "its volumes were not evaluated: the snapshot holds no claims", move.pod)
    return Plan(shared.batches, shared.notes.lines())
