"""Every rule, and the verdict that rules give together."""

from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Mask
from extender.placement.cycle_state import CycleState
from extender.placement.devices.card_fit import shared_cards
from extender.placement.devices.claim_fit import claimed_devices, unknown_claims
from extender.placement.filters import gpu_rules, stock_rules, unreadable, volumes
from extender.placement.filters.held_room import held_room
from extender.placement.filters.promised_room import nominations, reservations
from extender.placement.filters.unevaluated import no_claims, unevaluated_needs
from extender.placement.plugin_host import plugin_rules
from extender.placement.rule import Refusal, Rule, Scope, Wakes
from extender.placement.teams.caps import team_caps
from extender.placement.topology import native_spread, pod_affinity, spread_rules

# A node is reported under the first rule that it fails. The stock rules are in kube-scheduler's order.
_RULES = (
    no_claims,
    unevaluated_needs,
    unknown_claims,
    volumes.claims,
    unreadable.within_limits,
    unreadable.known_node,
    unreadable.unknown_room,
    stock_rules.cordons,
    stock_rules.node_name,
    stock_rules.taints,
    stock_rules.node_affinity,
    stock_rules.declared_features,
    stock_rules.host_ports,
    stock_rules.resources,
    native_spread.hard_spread,
    pod_affinity.required_terms,
    claimed_devices,
    unreadable.valid_annotations,
    unreadable.unknown_peers,
    unreadable.unknown_cards,
    gpu_rules.gpus_in_all,
    gpu_rules.separate_cards,
    gpu_rules.card_requirements,
    team_caps,
    spread_rules.hard_rules,
    shared_cards,
    reservations,
    nominations,
    held_room,
    plugin_rules,
    gpu_rules.gpus_free,
    volumes.attach_limits,
)


def _within(scope: Scope) -> tuple[Rule, ...]:
    return tuple(each for each in _RULES if each.scope & scope)


INDISPENSABLE = _within(Scope.INDISPENSABLE)
OWN = _within(Scope.OURS)
RECHECKED = _within(Scope.OURS | Scope.RECHECKED)
STOCK = _within(Scope.STOCK)
ALL = _within(Scope.STOCK | Scope.OURS)
BUILT_IN = _within(Scope.STOCK | Scope.OURS | Scope.BUILT_IN)
TOP = _within(Scope.TOP)
WITHOUT_VOLUMES = tuple(each for each in ALL if not each.needs_catalog)


def wakes(state: CycleState) -> Wakes:
    """What may help the pod, whichever rule refused it."""
    return reduce(or_, (each.wakes(state) for each in ALL))


class Verdict(NamedTuple):
    """Each refused candidate appears under one refusal, an unresolvable one if any applies."""

    passing: Mask
    refusals: list[tuple[Refusal, Mask]]

    def resolvable(self) -> Mask:
        resolvable = np.zeros(len(self.passing), dtype=np.bool_)
        for refusal, refused in self.refusals:
            if refusal.resolvable:
                resolvable |= refused
        return resolvable


def run_filters(state: CycleState, rules: tuple[Rule, ...]) -> Verdict:
    found = [each for rule in rules for each in rule.refusals(state) if np.count_nonzero(each[1])]
    passing = state.everywhere()
    refusals = []
    for refusal, refused in sorted(found, key=lambda each: each[0].resolvable):
        newly_refused = refused & passing
        if np.count_nonzero(newly_refused):
            refusals.append((refusal, newly_refused))
            passing &= ~refused
    return Verdict(passing, refusals)
