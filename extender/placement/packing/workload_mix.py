"""What a free GPU is worth, learned from the GPU pods that are on the cluster now.

A node's worth is the number of its free GPUs that each kind of GPU request could use, now or once a few
pods have finished, as a weighted sum. A request weighs more if it is common, if its share of a card is
small (only such pods can fill what is left of a card), if it takes several cards, and if the cluster has
little room left for it.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, zeros
from extender.cluster.cards import MEMORY
from extender.model.gpu.requests import Size
from extender.placement.cycle_state import CycleState
from extender.placement.memos import Memos
from extender.placement.packing.gpu_room import (
    Room,
    Singles,
    fingerprints,
    gpu_resources,
    installed_gpus,
    room_on,
)
from extender.placement.packing.restrictions import Restriction, nodes_admitting, restriction_of
from extender.placement.packing.scarcity import Supply, class_pressure, class_weights
from extender.placement.packing.usable import Sizes, pods_fed, usable, within_reach

# Only so many are kept, since scoring and learning take longer with each.
MAX_SIZES = 64
MAX_RESTRICTIONS = 32
MAX_NODE_TYPES = 16
# The mix is learned again after a tenth of the GPU pods have come or gone, or this many.
MAX_TURNOVER = 400

# The figures below were chosen by simulation, on the trace and the fleets that docs/simulation.md describes.
# Before any large pod has come, room for one is worth keeping. So we imagine a few pods that each
# want a whole node, and a few that want one card of it, with most of the CPU and memory that go with it.
_IMAGINED_PODS = 3
_IMAGINED_SHARE = 0.9
_SMALLEST_FRACTION = 0.1  # a pod weighs 1 / its share of a card, but at most ten times a whole-card pod
# A pod weighs the fourth root of its cards, so an 8-GPU pod counts 1.7 times. Less lets large pods starve
# as the cluster fills, and more strands GPUs on the nodes that small pods are crowded onto.
_CARDS_EXPONENT = 0.25
# Added to every supply, as a share of all GPUs, so that the last few do not become priceless.
_CUSHION = 0.008

_LAYOUT_HASH = 0x2545F4914F6CDD1D  # large and odd, so that it spreads small differences over all 64 bits

_Counts: TypeAlias = dict[tuple[Restriction, Size], float]  # pods of each kind


class _NodeClasses(NamedTuple):
    """Nodes of one class are of one type, admit the same requests, and have equal cards."""

    of_slot: Ints  # 0 for nodes with no GPUs
    card_memory: Ints  # per class
    fits: Mask  # per size and class, on an empty node
    admits: Mask  # per restriction and class


@dataclass
class WorkloadMix:
    sizes: Sizes
    node_class: Ints  # per slot
    card_memory: Ints  # per class
    fractions: Singles  # per class and share
    weights: Singles  # per class and size: the worth of a usable GPU
    reach_weights: Singles  # per class and size: the worth of a pod within reach
    pressure: Floats  # per class: how short of room the pods that need it are
    memos: Memos
    until_turnover: int  # it is out of date once the cluster's `gpu_turnover` reaches this

    def worth(self, room: Room, classes: Ints) -> Floats:
        pods = pods_fed(room, self.sizes)
        weighted = usable(room, self.sizes, self.fractions[classes], pods) * self.weights[classes]
        weighted += within_reach(room, self.sizes, pods) * self.reach_weights[classes]
        worth: Floats = weighted.sum(axis=1, dtype=np.float64)
        return worth


def current_mix(state: CycleState) -> WorkloadMix:
    """Learned again when a node or the policy changes, or a tenth of the GPU pods have come or gone."""
    cluster, version = state.cluster, (state.policy, state.cluster.nodes.version)
    mix = cluster.derived.get(WorkloadMix, version, lambda: _learn(state))
    if cluster.gpu_turnover < mix.until_turnover:
        return mix
    cluster.derived.drop(WorkloadMix)
    return current_mix(state)


def fraction_of_card(size: Size, card_memory: Ints) -> Floats:
    by_percent = (size.card_percent or 100) / 100
    memory = size.card_memory / np.maximum(card_memory, 1) if size.card_memory else by_percent
    return np.where(card_memory > 0, np.maximum(memory, size.card_cores / 100), 1.0)


def _learn(state: CycleState) -> WorkloadMix:
    cluster, nodes = state.cluster, state.cluster.nodes
    state = replace(state, slots=nodes.all_slots(), counts_expected=False)
    state.slots = state.slots[installed_gpus(state) > 0]
    card_memory = nodes.cards.limits[MEMORY][state.slots].max(axis=1, initial=0)
    typical_card = np.array([int(np.median(card_memory[card_memory > 0])) if card_memory.any() else 0])
    node_types = _node_types(state)
    seen, imagined = _seen(state, typical_card), _imagined(state, node_types)
    kinds = [*imagined, *seen]
    sizes = list(dict.fromkeys(size for _, size in kinds))
    restrictions = list(dict.fromkeys(each for r, _ in kinds for each in (r, r._replace(insists=b""))))
    shares = list(dict.fromkeys(map(_share_of, sizes)))
    classes = _classes(state, restrictions, sizes, card_memory, node_types)
    columns = _as_columns(sizes, shares)
    fractions = np.ones((len(classes.card_memory), len(shares)), dtype=np.float32)
    for column, share in enumerate(shares):
        fractions[:, column] = fraction_of_card(share, classes.card_memory)
    supply = _supply(state, restrictions, classes, columns, fractions)

    running = _as_table(seen, restrictions, sizes)
    pods = running + _as_table(imagined, restrictions, sizes)
    typical = np.array([_typical_fraction(size, typical_card) for size in sizes])
    gpus = columns.cards * typical
    popularity = pods * columns.cards**_CARDS_EXPONENT / typical.clip(_SMALLEST_FRACTION, 1)
    weights = class_weights(supply, popularity / max(popularity.sum(), 1e-9), pods * gpus).astype(np.float32)
    # A node is left to drain only for whole-card pods that the cluster does run, and that would fit it.
    worth_draining = running.any(axis=0) & (fractions[:, columns.share] >= 1) & classes.fits.T
    return WorkloadMix(
        sizes=columns,
        node_class=classes.of_slot,
        card_memory=classes.card_memory,
        fractions=fractions,
        weights=weights,
        reach_weights=weights * columns.cards * worth_draining,
        pressure=class_pressure(supply, running * gpus),
        memos=Memos(nodes.capacity),
        until_turnover=cluster.gpu_turnover + min(cluster.gpu_requests.total() // 10 + 1, MAX_TURNOVER),
    )


def _node_types(state: CycleState) -> Ints:
    """Equal for nodes with the same number of GPUs, and about the same CPU and memory."""
    # Machines of one type differ a little in what they report, so amounts are compared in steps of 5%.
    # No amount has 1024 such steps, so the card count and both steps fit in one number.
    cpu, memory = ((np.log1p(state.allocatable(name)) * 20).astype(np.int64) for name in ("cpu", "memory"))
    node_types: Ints = (installed_gpus(state) * 1024 + cpu) * 1024 + memory
    return node_types


def _classes(
    state: CycleState, restrictions: list[Restriction], sizes: list[Size], card_memory: Ints, node_types: Ints
) -> _NodeClasses:
    nodes = state.cluster.nodes
    admitted = np.zeros((len(restrictions), len(state.slots)), dtype=np.bool_)
    for row, restriction in enumerate(restrictions):
        admitted[row] = nodes_admitting(state, restriction)
    # Nodes whose cards differ in size, number or health can look alike by their free totals.
    layouts = nodes.cards.kind_codes[state.slots] @ (31 ** np.arange(nodes.cards.width, dtype=np.int64))
    hardware = (layouts * _LAYOUT_HASH + node_types) * _LAYOUT_HASH
    signature = 3 ** np.arange(len(restrictions), dtype=np.int64) @ admitted + hardware
    _, first, classes = np.unique(signature, return_index=True, return_inverse=True)
    of_slot = zeros(nodes.capacity)
    of_slot[state.slots] = classes + 1
    fits = _fits_when_empty(replace(state, slots=state.slots[first]), sizes)
    fits, admits = (np.pad(table, ((0, 0), (1, 0))) for table in (fits, admitted[:, first]))
    return _NodeClasses(of_slot, np.append(0, card_memory[first]), fits, admits)


def _fits_when_empty(state: CycleState, sizes: list[Size]) -> Mask:
    """Per size and node. A node that lists no CPU or no memory sets no limit on it."""
    wanted = np.array([(size.cpu, size.memory, size.cards) for size in sizes], np.float64).reshape(-1, 3, 1)
    installed = np.array([state.allocatable("cpu"), state.allocatable("memory"), installed_gpus(state)])
    fits: Mask = ((wanted <= installed) | (installed == 0)).all(axis=1)
    return fits


def _share_of(size: Size) -> Size:
    return size._replace(cpu=0, memory=0, cards=1)


def _as_columns(sizes: list[Size], shares: list[Size]) -> Sizes:
    rows = [(1 / max(size.cpu, 1), 1 / max(size.memory, 1), size.cards) for size in sizes]
    per_cpu, per_byte, cards = np.array(rows, np.float32).reshape(-1, 3).T.copy()
    return Sizes(per_cpu, per_byte, cards, np.array([shares.index(_share_of(s)) for s in sizes], np.int64))


def _as_table(counts: _Counts, restrictions: list[Restriction], sizes: list[Size]) -> Floats:
    table = np.zeros((len(restrictions), len(sizes)))
    row_of, column_of = {r: n for n, r in enumerate(restrictions)}, {s: n for n, s in enumerate(sizes)}
    for (restriction, size), count in counts.items():
        table[row_of[restriction], column_of[size]] = count
    return table


def _supply(
    state: CycleState,
    restrictions: list[Restriction],
    classes: _NodeClasses,
    sizes: Sizes,
    fractions: Singles,
) -> Supply:
    _, first, copies = np.unique(fingerprints(state, classes.of_slot), return_index=True, return_counts=True)
    distinct = replace(state, slots=state.slots[first])
    room, class_of = room_on(distinct), classes.of_slot[distinct.slots]
    admitting = (classes.admits[:, class_of] * copies).astype(np.float64)
    cushion = max(_CUSHION * int(installed_gpus(state).sum()), 1)
    return Supply(
        admits=classes.admits,
        fits=classes.fits,
        usable=admitting @ usable(room, sizes, fractions[class_of], pods_fed(room, sizes)) + cushion,
        free=admitting @ room.free() + cushion,
        unrestricted=[restrictions.index(each._replace(insists=b"")) for each in restrictions],
    )


def _seen(state: CycleState, typical_card: Ints) -> _Counts:
    resources = set(gpu_resources(state))
    seen = {request: n for request, n in state.cluster.gpu_requests.items() if request.resource in resources}
    by_size: Counter[Size] = Counter()
    by_restriction: Counter[Restriction] = Counter()
    for gpu_request, count in seen.items():
        by_size[gpu_request.size] += count
        by_restriction[restriction_of(state, gpu_request)] += count

    def gpus_taken(size: Size) -> float:
        return by_size[size] * size.cards * _typical_fraction(size, typical_card)

    sizes = set(sorted(sorted(by_size), key=gpus_taken, reverse=True)[:MAX_SIZES])
    kept = {restriction for restriction, _ in by_restriction.most_common(MAX_RESTRICTIONS)}
    counts: _Counts = {}
    for gpu_request, count in seen.items():
        if gpu_request.size in sizes:
            restriction = restriction_of(state, gpu_request)
            key = restriction if restriction in kept else restriction._replace(insists=b""), gpu_request.size
            counts[key] = counts.get(key, 0) + count
    return counts


def _typical_fraction(size: Size, typical_card: Ints) -> float:
    return float(fraction_of_card(size, typical_card)[0]) if size.is_share else 1.0


def _imagined(state: CycleState, node_types: Ints) -> _Counts:
    types: list[tuple[int, int, int, str]] = []
    cpu, memory, installed = state.allocatable("cpu"), state.allocatable("memory"), installed_gpus(state)
    for resource in gpu_resources(state):
        cards = np.minimum(state.allocatable(resource), installed)
        _, first = np.unique(node_types * _LAYOUT_HASH + cards, return_index=True)
        types += [(int(cards[n]), int(cpu[n]), int(memory[n]), resource) for n in first if cards[n] > 1]
    types = sorted(types, reverse=True)[:MAX_NODE_TYPES]
    counts: _Counts = {}
    for gpus, node_cpu, node_memory, resource in types:
        for wanted in (gpus, 1):
            part = _IMAGINED_SHARE * wanted / gpus
            key = Restriction(resource, False), Size(int(node_cpu * part), int(node_memory * part), wanted)
            counts[key] = counts.get(key, 0) + _IMAGINED_PODS / len(types)
    return counts
