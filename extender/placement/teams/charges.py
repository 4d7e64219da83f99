"""What a waiting pod would add to its team's usage on each node, in parts of a card."""

from collections.abc import Collection, Iterator

import numpy as np

from extender.cluster.arrays import Ints, zeros
from extender.cluster.cards import MEMORY
from extender.cluster.teams.membership import Quota
from extender.cluster.teams.usage import TeamUsage
from extender.model.dra.device_parts import parts_allocated
from extender.model.dra.pod_claims import by_dra, without_dra
from extender.model.gpu.parts import CARD
from extender.model.gpu.shares import CARDS, Ask
from extender.model.pod.info import PodInfo
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import listed_by_plugin
from extender.placement.devices.claim_fit import parts_claimed
from extender.placement.filters.gpu_rules import uncounted_by_dra
from extender.placement.packing.gpu_room import gpu_resources

_MAX_COUNT = 2**32  # more than any node has, and small enough that no amount overflows


def wants_gpus(pod_info: PodInfo) -> bool:
    """A claim that we cannot evaluate may be for some."""
    return bool(pod_info.gpus or pod_info.need.unknown)


def most_charged(pod_info: PodInfo) -> int | None:
    """On any node. None if it takes a look at the nodes to tell."""
    has_claims = pod_info.pod.resource_claims or pod_info.need.extended
    return None if has_claims else CARD * sum(pod_info.gpus.values())


def charges(state: CycleState, teams: TeamUsage, among: Collection[Quota]) -> dict[Quota, Ints]:
    """Per candidate, for those of these quotas, all of one team, that it would be charged to anywhere."""
    team, found = next(iter(among)).team, dict[Quota, Ints]()
    for resource, parts in _by_resource(state, teams):
        units = teams.meter.units(resource)
        quotas = [unit and teams.membership.quota_of(team, unit.models) for unit in units.values]
        codes = units.codes[state.slots]
        for quota in among:
            charged = parts * np.array([each is quota for each in quotas])[codes]
            if charged.any():
                found[quota] = charged + found.get(quota, 0)
    return found


def _by_resource(state: CycleState, teams: TeamUsage) -> Iterator[tuple[str, Ints]]:
    pod_info = state.pod_info
    served = [each.name for each in pod_info.need.extended]
    for resource in pod_info.gpus:
        if (count := min(without_dra(pod_info.pod.demand, resource), _MAX_COUNT)) > 0:
            # Where DRA serves the request, it is among the claims.
            listed = listed_by_plugin(state, resource) if resource in served else state.allocatable(resource)
            is_offered = (listed > 0) | (resource in uncounted_by_dra(state))
            yield resource, _requested(state, teams, resource, count) * is_offered
    if most_charged(pod_info) is None:
        claimed = parts_claimed(state) + _allocated(state, teams)
        for resource in pod_info.gpus or gpu_resources(state):
            has_cards = state.allocatable(by_dra(resource)) > 0
            yield resource, claimed * has_cards
            claimed = claimed * ~has_cards


def _requested(state: CycleState, teams: TeamUsage, resource: str, count: int) -> Ints:
    parts = count * teams.meter.units(resource).numbers(lambda unit: unit.part if unit else 0, state.slots)
    cards, request = state.cluster.nodes.cards, state.pod_info.share_request
    if resource == CARDS and request and request.is_share and (shared := cards.shared[state.slots]).any():
        # Its cards are not chosen yet, and a share is the largest part of the smallest card.
        sizes = cards.limits[MEMORY][state.slots[shared]]
        smallest = np.where(sizes > 0, sizes, _MAX_COUNT).min(axis=1)
        running = (_share(ask, smallest) for ask in request.asks if not ask.is_init)
        inits = (_share(ask, smallest) for ask in request.asks if ask.is_init)
        parts[shared] = np.maximum.reduce([sum(running, zeros(len(smallest))), *inits])
    return parts


def _share(ask: Ask, card_memory: Ints) -> Ints:
    memory = min(ask.memory, _MAX_COUNT) or card_memory * (ask.percent or 100) // 100
    part: Ints = (CARD * memory // card_memory).clip(CARD * ask.cores // 100, CARD)
    return min(ask.cards, _MAX_COUNT) * part


def _allocated(state: CycleState, teams: TeamUsage) -> Ints:
    """kube-scheduler allocates a pod's claims before it asks us to bind the pod."""
    cluster, parts = state.cluster, zeros(len(state.slots))
    if not state.pod_info.need.allocated:
        return parts
    for key, claim in {key: claim for _, key, claim in cluster.claims.entries_of(state.pod_info.pod)}.items():
        if claim and not teams.counts(key):
            names = cluster.pools.nodes_with(each[:3] for each in claim.devices)
            for node in filter(None, map(cluster.nodes.get, names)):
                if node.devices:
                    on_node = state.slots == cluster.nodes.slot_of(node.name)
                    parts[on_node] += parts_allocated(node.devices, claim.devices).total()
    return parts
