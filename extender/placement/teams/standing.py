"""Where each team stands, for `top`, `schedule` and the metrics."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from extender.cluster.cards import MEMORY
from extender.cluster.teams.membership import Quota
from extender.cluster.teams.usage import TeamUsage
from extender.model.gpu.parts import CARD, to_gpus
from extender.model.gpu.requests import GpuRequest
from extender.model.gpu.vendors import vendor_of
from extender.model.pod.record import Pod
from extender.placement.engine import Engine
from extender.placement.packing.restrictions import nodes_admitting, restriction_of
from extender.placement.packing.workload_mix import fraction_of_card
from extender.placement.steps import Steps


@dataclass
class Standing:
    """In GPUs."""

    team: str
    model: str  # the names in one entry of its `gpus`; `other` or `all` for the entry that has none
    used: float
    guaranteed: float
    borrowed: float
    cap: float | None
    waiting: float  # a pod that could use several entries counts under each

    @property
    def is_of_note(self) -> bool:
        return bool(self.used or self.guaranteed or self.waiting) or self.cap is not None


def standings(engine: Engine, waiting: Iterable[Pod]) -> Steps[list[Standing]]:
    """A row for each entry of the policy, and one for a team's other models."""
    if not (teams := engine.teams):
        return []
    yield from teams.catch_up()
    wanted: Counter[Quota] = Counter()
    for (team, request), pods in (yield from _requests(engine, teams, waiting)).items():
        if team in teams.membership.quotas:
            wanted.update({q: amount * pods for q, amount in _charges(engine, teams, team, request).items()})
        yield
    return [
        Standing(
            quota.team,
            quota.label,
            used=to_gpus(used := teams.used(quota)),
            guaranteed=to_gpus(quota.guaranteed),
            borrowed=to_gpus(max(used - quota.guaranteed, 0)),
            cap=None if quota.cap is None else to_gpus(quota.cap),
            waiting=to_gpus(wanted[quota]),
        )
        for quotas in teams.membership.quotas.values()
        for quota in quotas
    ]


def _requests(
    engine: Engine, teams: TeamUsage, waiting: Iterable[Pod]
) -> Steps[Counter[tuple[str, GpuRequest]]]:
    counts: Counter[tuple[str, GpuRequest]] = Counter()
    request_of = engine.cluster.resolver.gpu_requests()
    for pod in waiting:
        if pod.is_waiting and (team := teams.team_of(pod)):
            request = request_of(pod)
            if request and vendor_of(request.resource, engine.policy.gpu.resources):
                counts[team, request] += 1
        yield
    return counts


def _charges(engine: Engine, teams: TeamUsage, team: str, request: GpuRequest) -> dict[Quota, int]:
    """The least that such a pod would be charged, under each quota that it could use."""
    state, least = engine.survey(), dict[Quota, int]()
    hosts = state.slots[nodes_admitting(state, restriction := restriction_of(state, request))]
    hosts = hosts[engine.cluster.nodes.allocatable_of(request.resource)[hosts] >= request.size.cards]
    units, cards = teams.meter.units(request.resource), engine.cluster.nodes.cards
    for code in np.unique(units.codes[hosts]).tolist():
        if unit := units.values[code]:
            part = unit.part
            if restriction.is_share:
                largest = cards.limits[MEMORY][hosts[units.codes[hosts] == code]].max(keepdims=True)[0]
                part = int(CARD * min(fraction_of_card(request.size, largest)[0], 1))
            quota, amount = teams.membership.quota_of(team, unit.models), part * request.size.cards
            least[quota] = min(amount, least.get(quota, amount))
    return least
