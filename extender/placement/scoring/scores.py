"""How the scores combine, and how the result fits the protocol's 0 to 10."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, zeros
from extender.model.pod.record import real_demand
from extender.placement.cycle_state import Question
from extender.placement.filters.gpu_rules import served_by_dra
from extender.placement.packing.gpu_room import installed_gpus
from extender.placement.plugin_host import plugin_scores
from extender.placement.scoring import gpu_scores, resource_scores, stock_scores
from extender.placement.scoring.steering import steering
from extender.placement.topology import pod_affinity, spread_rules
from extender.placement.topology.keep_together import keep_together

TOP_LEVEL = 10

# Each tier outweighs all of the next: having room; the rebalancer's plan; what the pod asked
# for, at kube-scheduler's own weights; then what is good for the cluster.
_ROOM = 10_000_000
_STEERING = 100_000
_WISH = 2_000
_TIE = 0.005


class Part(NamedTuple):
    name: str
    weight: float
    points: Ints | Floats  # 0 to 100 per candidate


# The points are None when a score has nothing to say.
_MaybePart: TypeAlias = tuple[str, float, Ints | Floats | None]


def score_parts(question: Question, has_room: Mask) -> list[Part]:
    first = [("room", _ROOM, has_room * 100), ("rebalancing", _STEERING, steering(question))]
    return _spoken([*first, *_wishes(question, has_room), *_economy(question, has_room)])


def wish_parts(question: Question) -> list[Part]:
    """Only what the pod asked for."""
    return _spoken(_wishes(question, question.everywhere()))


def stock_parts(question: Question) -> list[Part]:
    """What a kube-scheduler that does not call us would go by, at its default weights."""
    return _spoken(
        [
            *_stock_wishes(question, 1),
            ("default spread", 2, stock_scores.default_spread(question)),
            ("resource fit", 1, resource_scores.resource_fit(question)),
            ("balanced allocation", 1, resource_scores.balanced_allocation(question)),
            ("image locality", 1, stock_scores.image_locality(question)),
        ]
    )


def total(parts: list[Part], size: int) -> Floats:
    points = np.zeros(size)
    for part in parts:
        points += part.points * part.weight
    # Nodes that differ only by floating-point noise are tied.
    return points.round(5)


def has_opinion(question: Question) -> bool:
    """False when kube-scheduler knows something that matters to this pod and we do not."""
    incoming = question.incoming
    if incoming.pod.uses_claims or pod_affinity.lacks_namespaces(question):
        return False
    counts_pods = incoming.spread_rules or any(term.weight for term in incoming.pod.footprint.terms)
    if counts_pods and not question.cluster.knows_pods:
        return False
    return not any(
        served_by_dra(question, resource) and not question.allocatable(resource).all()
        for resource in incoming.gpus
    )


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


def _spoken(parts: Iterable[_MaybePart]) -> list[Part]:
    return [Part(name, weight, points) for name, weight, points in parts if points is not None]


def _stock_wishes(question: Question, scale: float) -> Iterator[_MaybePart]:
    yield "soft taints", 3 * scale, stock_scores.soft_taints(question)
    yield "preferred nodes", 2 * scale, stock_scores.preferred_nodes(question)
    yield "topology spread", 2 * scale, stock_scores.stated_spread(question)
    yield "pod affinity", 2 * scale, pod_affinity.preferred_terms(question)


def _wishes(question: Question, has_room: Mask) -> Iterator[_MaybePart]:
    yield from _stock_wishes(question, _WISH)
    yield "spread rules", 2 * _WISH, spread_rules.soft_rules(question, has_room)
    yield "keep together", 2 * _WISH, keep_together(question, has_room)
    yield "GPU model order", 2 * _WISH, gpu_scores.model_order(question)


def _economy(question: Question, has_room: Mask) -> Iterator[_MaybePart]:
    yield from plugin_scores(question)
    if not question.incoming.gpus:
        has_gpus = installed_gpus(question) > 0
        yield "off GPU nodes", 10, gpu_scores.off_gpu_nodes(question, has_gpus)
        # Among GPU nodes the emptiest is the worst place for it, so there these only break ties.
        yield from _balance(question, _TIE if has_gpus[has_room].all() else 1)
        return
    yield "smallest card", 10, gpu_scores.smallest_card(question, has_room)
    if question.packs:
        yield "packing", 4, gpu_scores.packing(question, has_room)
        yield "image locality", _TIE, stock_scores.image_locality(question)
        if question.policy.scoring.strategy != "LeastAllocated":  # which would undo the packing
            yield "resource fit", 1, resource_scores.resource_fit(question)
    else:
        yield "GPU spreading", 4, gpu_scores.gpu_spreading(question)
        yield from _balance(question, 1)


def _balance(question: Question, scale: float) -> Iterator[_MaybePart]:
    # Pods that request nothing hardly move any other score, and would all follow their image to one node.
    if real_demand(question.incoming.pod).keys() != {"pods"}:
        yield "image locality", scale, stock_scores.image_locality(question)
    yield "default spread", 2 * scale, stock_scores.default_spread(question)
    yield "resource fit", scale, resource_scores.resource_fit(question)
    yield "balanced allocation", scale, resource_scores.balanced_allocation(question)
    yield "fewest pods", 0.009 * scale, stock_scores.fewest_pods(question)
