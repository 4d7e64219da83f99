"""Cards by model and node: used, free, held or stranded. A stranded card is idle, but no pod could get it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Ints, Slots, zeros
from extender.model.gpu.shares import CARDS
from extender.model.parsing.quantity import MAX_AMOUNT
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.taints import Toleration
from extender.placement import rules
from extender.placement.cycle_state import CycleState
from extender.placement.engine import Engine
from extender.placement.filters.gpu_rules import cards_of
from extender.placement.packing.gpu_room import gpu_resources, installed_gpus, room_on
from extender.placement.queueing.held_shares import idle_held
from extender.placement.queueing.line import name_of

_CONDITION_TAINTS = "node.kubernetes.io/"


class Appetite(NamedTuple):
    """The least that a pod needs beside each card."""

    millicores: int
    memory: int


@dataclass
class NodeCards:
    name: str
    used: int
    partly_used: int
    free: int
    stranded: int
    stranded_by: str | None
    free_millicores: int
    free_memory_bytes: int
    held: int  # idle, and kept for a waiting job
    held_for: str | None


@dataclass
class Model:
    model: str | None
    resource: str
    memory_mib: int | None
    gpus: int
    used: int  # wholly or partly
    free: int
    stranded: int
    held: int
    largest_fit: NodeCards | None
    nodes: list[NodeCards]


def map_gpus(engine: Engine, appetite: Appetite) -> list[Model]:
    whole = engine.survey()
    models = []
    for resource in gpu_resources(whole):
        state = replace(whole, slots=whole.slots[whole.allocatable(resource) > 0])
        cards = cards_of(state, resource)
        by_model: dict[tuple[str | None, int | None], list[NodeCards]] = {}
        for slot, node in zip(state.slots, _nodes(engine, state, resource, appetite), strict=True):
            card = cards.values[cards.codes[slot]]
            key = (" + ".join(card.models) or None, card.memory_mib) if card else (None, None)
            by_model.setdefault(key, []).append(node)
        models += [_model(name, resource, memory, nodes) for (name, memory), nodes in by_model.items()]
    return sorted(models, key=lambda each: (-each.gpus, each.model or "", each.resource))


def _model(name: str | None, resource: str, memory: int | None, nodes: list[NodeCards]) -> Model:
    nodes.sort(key=lambda node: (-node.free, -node.stranded, node.name))
    used = sum(node.used + node.partly_used for node in nodes)
    free, stranded = sum(node.free for node in nodes), sum(node.stranded for node in nodes)
    largest = max(nodes, key=attrgetter("free", "free_millicores", "free_memory_bytes")) if free else None
    held = sum(node.held for node in nodes)
    return Model(
        name, resource, memory, used + free + stranded + held, used, free, stranded, held, largest, nodes
    )


def _nodes(engine: Engine, state: CycleState, resource: str, appetite: Appetite) -> Iterator[NodeCards]:
    def left(name: str) -> Ints:
        return (state.allocatable(name) - state.requested(name)).clip(min=0)

    slots, nodes = state.slots, engine.cluster.nodes
    installed, idle, partly = state.allocatable(resource), left(resource), zeros(len(slots))
    if resource == CARDS and (shared := nodes.cards.shared[slots]).any():
        room = room_on(state)
        installed = np.where(shared, installed_gpus(state), installed)
        idle = np.where(shared, room.whole.astype(np.int64), idle)
        partly = np.count_nonzero(room.partial, axis=1)
    free, reasons = _largest_pods(engine, slots, idle, resource, appetite)
    used, cpu, memory = np.maximum(installed - idle - partly, 0), left("cpu"), left("memory")
    records, kept = engine.cluster.holds.held(), idle_held(engine)
    for row, slot in enumerate(slots):
        counts = map(int, (used[row], partly[row], free[row], idle[row] - free[row]))
        in_use, in_part, reachable, stranded = counts
        name, why = nodes.names[slot], reasons.get(row)
        held = min(kept.get((name, resource), 0), reachable)
        owner = name_of(engine.cluster, records[name].owner) if name in records else None
        yield NodeCards(
            name,
            in_use,
            in_part,
            reachable - held,
            stranded,
            why,
            int(cpu[row]),
            int(memory[row]),
            held,
            owner,
        )


def _largest_pods(
    engine: Engine, slots: Slots, idle: Ints, resource: str, appetite: Appetite
) -> tuple[Ints, dict[int, str]]:
    """Per node, the most cards that the engine would give one pod, and why not one more. A bisection."""
    keys = {taint.key for node in engine.cluster.nodes for taint in node.taints}
    tolerated = [key for key in keys if key and not key.startswith(_CONDITION_TAINTS)]
    fits, at_most = zeros(len(slots)), idle.copy()
    reasons: dict[int, str] = {}
    while (unsettled := fits < at_most).any():
        middle = (fits + at_most + 1) // 2
        for cards in np.unique(middle[unsettled]).tolist():
            rows = np.flatnonzero(unsettled & (middle == cards))
            probe = _probe(engine, resource, cards, appetite, tolerated)
            verdict = engine.filter(probe, slots[rows], rules.TOP)
            fits[rows[verdict.passing]] = cards
            for refusal, refused in verdict.refusals:
                at_most[rows[refused]] = cards - 1
                reasons |= dict.fromkeys(rows[refused].tolist(), refusal.reason)
    return fits, reasons


def _probe(engine: Engine, resource: str, cards: int, appetite: Appetite, tolerated: list[str]) -> PodInfo:
    millicores, memory = (min(each * cards, MAX_AMOUNT) for each in appetite)
    limits = {resource: str(cards), "cpu": f"{millicores}m", "memory": str(memory)}
    probe = read_pod_info({"spec": {"containers": [{"resources": {"limits": limits}}]}}, engine.policy)
    # Added afterwards, since a cluster may have more taints than a pod may have tolerations.
    return replace(probe, tolerations=tuple(Toleration(key, "Exists", "", "") for key in tolerated))
