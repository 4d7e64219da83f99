"""What a free GPU is worth, learned from the GPU pods that are on the cluster now.

A node's worth is the number of its free GPUs that each kind of GPU request could use, as a weighted sum.
A request weighs more if it is common, if its share of a card is small (only such pods can fill what is
left of a card), and if the cluster has little room left for it.
"""

from collections import Counter
from dataclasses import dataclass, replace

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
from extender.placement.packing.usable import Sizes, usable

# Only so many are kept, since scoring and learning take longer with each.
MAX_SIZES = 64
MAX_RESTRICTIONS = 32
MAX_NODE_TYPES = 16
# The mix is learned again after a tenth of the GPU pods have come or gone, or this many.
MAX_TURNOVER = 400

# The figures below were tuned by simulation, on the trace that docs/simulation.md describes.
# Before any large pod has come, room for one is worth keeping. So we imagine a few pods that each
# want a whole node, and a few that want one card of it, with most of the CPU and memory that go with it.
_IMAGINED_PODS = 6
_IMAGINED_SHARE = 0.9
_SMALLEST_FRACTION = 0.1  # a pod weighs 1 / its share of a card, but at most ten times a whole-card pod
_SIZE_SCARCITY = 0.8  # the exponent of: free GPUs / those that a pod of the size could use
_MODEL_SCARCITY = 1.5  # the exponent of: GPUs that the size could use / those that the pod also accepts
# Added to every supply, as a share of all GPUs, so that the last few do not become priceless.
_CUSHION = 0.008

_LAYOUT_HASH = 0x2545F4914F6CDD1D  # large and odd, so that it spreads small differences over all 64 bits


@dataclass
class WorkloadMix:
    sizes: Sizes
    node_class: Ints  # per slot: nodes of one class admit the same requests, and have equal cards
    card_memory: Ints  # per class
    fractions: Singles  # per class and size
    weights: Singles  # per class and size
    premium: Floats  # per class: what pods that insist on it add to its worth
    memos: Memos
    until_turnover: int  # it is out of date once the cluster's `gpu_turnover` reaches this

    def worth(self, room: Room, classes: Ints) -> Floats:
        weighted = usable(room, self.sizes, self.fractions[classes]) * self.weights[classes]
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
    counts = _request_counts(state, typical_card)
    sizes = list(dict.fromkeys(size for _, size in counts))
    restrictions = list(dict.fromkeys(each for r, _ in counts for each in (r, r._replace(insists=b""))))
    node_class, class_memory, class_admits = _classes(state, restrictions, card_memory)
    fractions = np.ones((len(class_memory), len(sizes)), dtype=np.float32)
    for column, size in enumerate(sizes):
        fractions[:, column] = fraction_of_card(size, class_memory)
    unpriced = fractions * 0, np.zeros(len(class_memory))
    until = cluster.gpu_turnover + min(cluster.gpu_requests.total() // 10 + 1, MAX_TURNOVER)
    memos = Memos(nodes.capacity)
    mix = WorkloadMix(_as_columns(sizes), node_class, class_memory, fractions, *unpriced, memos, until)
    common = np.zeros((len(restrictions), len(sizes)))
    rows, column_of = {r: n for n, r in enumerate(restrictions)}, {s: n for n, s in enumerate(sizes)}
    for (restriction, size), count in counts.items():
        fraction = _typical_fraction(size, typical_card)
        common[rows[restriction], column_of[size]] = count / min(max(fraction, _SMALLEST_FRACTION), 1)
    unrestricted = [rows[each._replace(insists=b"")] for each in restrictions]
    _price(state, mix, common / max(common.sum(), 1e-9), class_admits, unrestricted)
    return mix


def _classes(
    state: CycleState, restrictions: list[Restriction], card_memory: Ints
) -> tuple[Ints, Ints, Mask]:
    """Each slot's class; each class's card memory; and which classes admit each restriction."""
    nodes = state.cluster.nodes
    admitted = np.zeros((len(restrictions), len(state.slots)), dtype=np.bool_)
    for row, restriction in enumerate(restrictions):
        admitted[row] = nodes_admitting(state, restriction)
    # Nodes whose cards differ in size, number or health can look alike by their free totals.
    layouts = nodes.cards.kind_codes[state.slots] @ (31 ** np.arange(nodes.cards.width, dtype=np.int64))
    signature = 3 ** np.arange(len(restrictions), dtype=np.int64) @ admitted + layouts * _LAYOUT_HASH
    _, first, classes = np.unique(signature, return_index=True, return_inverse=True)
    node_class = zeros(nodes.capacity)
    node_class[state.slots] = classes + 1  # class 0 is for nodes with no GPUs
    return node_class, np.append(0, card_memory[first]), np.pad(admitted[:, first], ((0, 0), (1, 0)))


def _as_columns(sizes: list[Size]) -> Sizes:
    rows = [(1 / max(size.cpu, 1), 1 / max(size.memory, 1), size.cards) for size in sizes]
    return Sizes(*np.array(rows, np.float32).reshape(-1, 3).T.copy())


def _price(
    state: CycleState, mix: WorkloadMix, common: Floats, admits: Mask, unrestricted: list[int]
) -> None:
    """`common` is per restriction and size, `admits` per restriction and class."""
    _, first, copies = np.unique(fingerprints(state, mix.node_class), return_index=True, return_counts=True)
    distinct = replace(state, slots=state.slots[first])
    room, classes = room_on(distinct), mix.node_class[distinct.slots]
    admitting = admits[:, classes] * copies.astype(np.float32)
    cushion = max(_CUSHION * int(installed_gpus(state).sum()), 1)
    supply = admitting @ usable(room, mix.sizes, mix.fractions[classes]) + cushion
    free = (admitting @ room.free() + cushion)[unrestricted, None]
    by_size = common * (free / supply[unrestricted]) ** _SIZE_SCARCITY
    by_model = (supply[unrestricted] / supply) ** _MODEL_SCARCITY
    mix.weights = (admits.T @ (by_size * by_model)).astype(np.float32)
    mix.premium = admits.T @ (common * (by_model - 1)).sum(axis=1)


def _request_counts(state: CycleState, typical_card: Ints) -> dict[tuple[Restriction, Size], float]:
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
    counts = _imagined(state)
    for gpu_request, count in seen.items():
        if gpu_request.size in sizes:
            restriction = restriction_of(state, gpu_request)
            key = restriction if restriction in kept else restriction._replace(insists=b""), gpu_request.size
            counts[key] = counts.get(key, 0) + count
    return counts


def _typical_fraction(size: Size, typical_card: Ints) -> float:
    return float(fraction_of_card(size, typical_card)[0]) if size.is_share else 1.0


def _imagined(state: CycleState) -> dict[tuple[Restriction, Size], float]:
    types: list[tuple[int, int, int, str]] = []
    cpu, memory, installed = state.allocatable("cpu"), state.allocatable("memory"), installed_gpus(state)
    # Machines of one type differ a little in what they report, so amounts are compared in steps of 5%.
    # No amount has 1024 such steps, so the card count and both steps fit in one number.
    steps = [(np.log1p(column) * 20).astype(np.int64) for column in (cpu, memory)]
    for resource in gpu_resources(state):
        cards = np.minimum(state.allocatable(resource), installed)
        _, first = np.unique(((cards * 1024) + steps[0]) * 1024 + steps[1], return_index=True)
        types += [(int(cards[n]), int(cpu[n]), int(memory[n]), resource) for n in first if cards[n] > 1]
    types = sorted(types, reverse=True)[:MAX_NODE_TYPES]
    counts: dict[tuple[Restriction, Size], float] = {}
    for gpus, node_cpu, node_memory, resource in types:
        for wanted in (gpus, 1):
            part = _IMAGINED_SHARE * wanted / gpus
            key = Restriction(resource, False), Size(int(node_cpu * part), int(node_memory * part), wanted)
            counts[key] = counts.get(key, 0) + _IMAGINED_PODS / len(types)
    return counts
