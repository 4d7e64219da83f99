"""How the scores combine, and how the result fits the protocol's 0 to 10."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, zeros
from extender.model.pod.record import real_demand
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import listed_by_plugin
from extender.placement.devices.claim_fit import first_choice
from extender.placement.filters.gpu_rules import uncounted_by_dra
from extender.placement.packing.gpu_room import installed_gpus
from extender.placement.plugin_host import plugin_scores
from extender.placement.scoring import gpu_scores, resource_scores, stock_scores
from extender.placement.scoring.steering import steering
from extender.placement.scoring.waiting_jobs import spares_waiting_jobs
from extender.placement.scoring.whole_cards import whole_cards
from extender.placement.topology import pod_affinity, spread_rules
from extender.placement.topology.keep_together import keep_together

TOP_LEVEL = 10

# Each tier outweighs all of the next: having room; the rebalancer's plan; what the pod asked
# for, at kube-scheduler's own weights; then what is good for the cluster.
_ROOM = 10_000_000
_STEERING = 100_000
_PREFERENCE = 2_000  # times 2, it is over the last tier's weights (under 30) times their 100 points
_TIE = 0.005  # makes a score worth half a point in all, so that it does little but break ties
_LAST_TIE = 0.0001  # less even than the packing score gives for one more GPU in use
_UNDER_ONE_POINT = 0.009  # 100 points at this weight lose to one point of a score with weight 1


class WeightedScore(NamedTuple):
    name: str
    weight: float
    points: Ints | Floats  # 0 to 100 per candidate


# The points are None when a score has nothing to say.
_MaybeScore: TypeAlias = tuple[str, float, Ints | Floats | None]


def score_parts(state: CycleState, has_room: Mask) -> list[WeightedScore]:
    first = [("room", _ROOM, has_room * 100), ("rebalancing", _STEERING, steering(state))]
    return _with_points([*first, *_preferences(state, has_room), *_cluster_interests(state, has_room)])


def preference_parts(state: CycleState) -> list[WeightedScore]:
    """Only what the pod asked for."""
    return _with_points(_preferences(state, state.everywhere()))


def stock_parts(state: CycleState) -> list[WeightedScore]:
    """What a kube-scheduler that does not call us would go by, at its default weights."""
    parts = [
        *_stock_preferences(state, 1),
        ("default spread", 2, stock_scores.default_spread(state)),
        ("resource fit", 1, resource_scores.resource_fit(state)),
        ("balanced allocation", 1, resource_scores.balanced_allocation(state)),
        ("image locality", 1, stock_scores.image_locality(state)),
    ]
    return _with_points(parts)


def total(parts: list[WeightedScore], size: int) -> Floats:
    points = np.zeros(size)
    for part in parts:
        points += part.points * part.weight
    # Nodes that differ only by floating-point noise are tied.
    return points.round(5)


def has_opinion(state: CycleState) -> bool:
    """False when kube-scheduler knows something that matters to this pod and we do not."""
    pod_info = state.pod_info
    if pod_affinity.lacks_namespaces(state):
        return False
    counts_pods = pod_info.spread_rules or any(term.weight for term in pod_info.pod.footprint.terms)
    if counts_pods and not state.cluster.knows_pods:
        return False
    return _knows_its_gpus(state) or bool(preference_parts(state))


def _knows_its_gpus(state: CycleState) -> bool:
    """Whether we can tell how many it takes. An unknown claim beside plain GPUs is taken to add none."""
    need = state.pod_info.need
    if (need.unknown or need.missing) and not state.pod_info.gpus:
        return False
    uncounted = (name for name in uncounted_by_dra(state) if name in state.pod_info.gpus)
    return all(listed_by_plugin(state, name).all() for name in uncounted)


def levels(totals: Floats, single_winner: bool) -> Ints:
    """The best gets 10, and each level below goes to the next best total.

    A linear scale would round close rivals to one level, and kube-scheduler breaks ties at random.
    """
    winner, ordered = int(totals.argmax()), np.sort(totals)
    if single_winner:
        ordered = ordered[:-1]
    top = TOP_LEVEL - single_winner
    distinct = np.concatenate((ordered[:-1][ordered[:-1] != ordered[1:]][-top:], ordered[-1:]))[-top:]
    if not single_winner and len(distinct) == 1:
        return zeros(len(totals))
    by_position = np.arange(top - len(distinct), top + 1)
    by_position[0] = 0
    result = by_position[distinct.searchsorted(totals, side="right")]
    result[winner] = TOP_LEVEL
    return result


def _with_points(parts: Iterable[_MaybeScore]) -> list[WeightedScore]:
    return [WeightedScore(name, weight, points) for name, weight, points in parts if points is not None]


def _stock_preferences(state: CycleState, scale: float) -> Iterator[_MaybeScore]:
    yield "soft taints", 3 * scale, stock_scores.soft_taints(state)
    yield "preferred nodes", 2 * scale, stock_scores.preferred_nodes(state)
    yield "topology spread", 2 * scale, stock_scores.stated_spread(state)
    yield "pod affinity", 2 * scale, pod_affinity.preferred_terms(state)


def _preferences(state: CycleState, has_room: Mask) -> Iterator[_MaybeScore]:
    yield from _stock_preferences(state, _PREFERENCE)
    yield "spread rules", 2 * _PREFERENCE, spread_rules.soft_rules(state, has_room)
    yield "keep together", 2 * _PREFERENCE, keep_together(state, has_room)
    yield "GPU model order", 2 * _PREFERENCE, gpu_scores.model_order(state)
    yield "whole cards", 3 * _PREFERENCE, whole_cards(state)
    yield "firstAvailable order", 2 * _PREFERENCE, first_choice(state)


def _cluster_interests(state: CycleState, has_room: Mask) -> Iterator[_MaybeScore]:
    yield from plugin_scores(state)
    yield "waiting jobs", 10, spares_waiting_jobs(state)
    if not _knows_its_gpus(state):
        yield from _balance(state, 1)
        return
    if not state.pod_info.gpus:
        has_gpus = installed_gpus(state) > 0
        yield "off GPU nodes", 10, gpu_scores.off_gpu_nodes(state, has_gpus)
        # Among GPU nodes the emptiest is the worst place for it, so there these only break ties.
        yield from _balance(state, _TIE if has_gpus[has_room].all() else 1)
        return
    yield "smallest card", 10, gpu_scores.smallest_card(state, has_room)
    if state.packs:
        yield "packing", 4, gpu_scores.packing(state, has_room)
        yield "image locality", _TIE, stock_scores.image_locality(state)
        yield "long runners", _LAST_TIE, gpu_scores.long_runners(state)
        if state.policy.scoring.strategy != "LeastAllocated":  # which would undo the packing
            yield "resource fit", 1, resource_scores.resource_fit(state)
    else:
        yield "GPU spreading", 4, gpu_scores.gpu_spreading(state)
        yield from _balance(state, 1)


def _balance(state: CycleState, scale: float) -> Iterator[_MaybeScore]:
    # Pods that request nothing hardly move any other score, and would all follow their image to one node.
    if real_demand(state.pod_info.pod).keys() != {"pods"}:
        yield "image locality", scale, stock_scores.image_locality(state)
    yield "default spread", 2 * scale, stock_scores.default_spread(state)
    yield "resource fit", scale, resource_scores.resource_fit(state)
    yield "balanced allocation", scale, resource_scores.balanced_allocation(state)
    yield "fewest pods", _UNDER_ONE_POINT * scale, stock_scores.fewest_pods(state)
