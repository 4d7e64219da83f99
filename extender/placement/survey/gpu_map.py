"""Cards by model and node: used, free, held or stranded. A stranded card is idle, but no pod could get it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Ints, Slots, zeros
from extender.model.dra.pod_claims import with_dra_cards
from extender.model.gpu.card_labels import Card, Cut
from extender.model.gpu.model_names import model_tokens
from extender.model.parsing.quantity import MAX_AMOUNT
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.taints import Toleration
from extender.placement import rules
from extender.placement.cycle_state import CycleState
from extender.placement.devices.cards import cards_of, listed_by_plugin
from extender.placement.engine import Engine
from extender.placement.packing.gpu_room import gpu_resources
from extender.placement.queueing.held_shares import idle_held
from extender.placement.queueing.line import name_of
from extender.placement.steps import Steps, complete
from extender.placement.survey.card_counts import count_cards

_CONDITION_TAINTS = "node.kubernetes.io/"
_NODES_PER_STEP = 500  # a few milliseconds


class Appetite(NamedTuple):
    """The least that a pod needs beside each card."""

    millicores: int = 1000
    memory: int = 2**30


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
    handed_out_as: str  # card, replica or slice
    per_card: int


def map_gpus(engine: Engine, appetite: Appetite) -> list[Model]:
    return complete(survey_gpus(engine, appetite))


def survey_gpus(engine: Engine, appetite: Appetite) -> Steps[list[Model]]:
    """Each step surveys some nodes as they are then."""
    nodes, tolerations = engine.cluster.nodes, _tolerations(engine)
    by_model: dict[object, tuple[Card, str, list[NodeCards]]] = {}
    every = nodes.all_slots()
    for resource in gpu_resources(engine.survey()):
        for start in range(0, len(every), _NODES_PER_STEP):
            yield
            slots = every[start : start + _NODES_PER_STEP]
            state = engine.survey(slots[nodes.in_pool[slots] & (nodes.allocatable_of(resource)[slots] > 0)])
            cards = cards_of(state, resource)
            found = _nodes(engine, state, resource, appetite, tolerations) if len(state.slots) else ()
            for slot, node in zip(state.slots.tolist(), found, strict=True):
                card = cards.at(slot) or Card((), None, None)
                # A driver writes a name with spaces where a label has dashes.
                key = (
                    resource,
                    tuple(map(model_tokens, card.models)),
                    card.memory_mib,
                    card.cut,
                    card.per_card,
                )
                named, _, alike = by_model.setdefault(key, (card, resource, []))
                alike.append(node)
                if card.models > named.models:  # so that the spelling does not depend on which came first
                    by_model[key] = card, resource, alike
    models = []
    for each in by_model.values():
        yield
        models.append(_model(*each))
    return sorted(models, key=lambda each: (-each.gpus, each.model or "", each.resource))


def model_title(model: Model) -> str:
    name = model.model or "unlabelled"
    notes = [] if model.resource.endswith("/gpu") else [model.resource]
    if model.handed_out_as != Cut.WHOLE:
        notes.append(f"{model.per_card} {model.handed_out_as}s a card" if model.per_card > 1 else "in slices")
    return f"{name} ({', '.join(notes)})" if notes else name


def _model(card: Card, resource: str, nodes: list[NodeCards]) -> Model:
    nodes.sort(key=lambda node: (-node.free, -node.stranded, node.name))
    used = sum(node.used + node.partly_used for node in nodes)
    free, stranded = sum(node.free for node in nodes), sum(node.stranded for node in nodes)
    largest = max(nodes, key=attrgetter("free", "free_millicores", "free_memory_bytes")) if free else None
    held, name = sum(node.held for node in nodes), " + ".join(card.models) or None
    totals = used + free + stranded + held, used, free, stranded, held
    return Model(name, resource, card.memory_mib, *totals, largest, nodes, card.cut.value, card.per_card)


def _nodes(
    engine: Engine, state: CycleState, resource: str, appetite: Appetite, tolerations: tuple[Toleration, ...]
) -> Iterator[NodeCards]:
    slots, nodes = state.slots, engine.cluster.nodes
    installed, idle, partly, out_of_reach = count_cards(state, resource)
    reachable = idle.copy()
    reachable[list(out_of_reach)] -= np.array([count for count, _ in out_of_reach.values()], np.int64)
    free, reasons = zeros(len(slots)), {row: why for row, (_, why) in out_of_reach.items()}
    for by_claim in (False, True):
        rows = np.flatnonzero((listed_by_plugin(state, resource) == 0) == by_claim)
        probe = partial(_probe, engine, resource, appetite, tolerations, by_claim)
        free[rows], why_no_more = _largest_pods(engine, slots[rows], reachable[rows], probe)
        reasons |= {int(rows[row]): why for row, why in why_no_more.items()}
    cpu, memory = (
        (state.allocatable(name) - state.requested(name)).clip(min=0) for name in ("cpu", "memory")
    )
    used = np.maximum(installed - idle - partly, 0)
    records, kept = engine.cluster.holds.held(), idle_held(engine)
    for row, slot in enumerate(slots):
        name = nodes.names[slot]
        held = min(kept.get((name, resource), 0), int(free[row]))
        yield NodeCards(
            name=name,
            used=int(used[row]),
            partly_used=int(partly[row]),
            free=int(free[row]) - held,
            stranded=int(idle[row] - free[row]),
            stranded_by=reasons.get(row),
            free_millicores=int(cpu[row]),
            free_memory_bytes=int(memory[row]),
            held=held,
            held_for=name_of(engine.cluster, records[name].owner) if name in records else None,
        )


def _largest_pods(
    engine: Engine, slots: Slots, idle: Ints, probe: Callable[[int], PodInfo]
) -> tuple[Ints, dict[int, str]]:
    """Per node, the most cards that the engine would give one pod, and why not one more. A bisection."""
    fits, at_most = zeros(len(slots)), idle.copy()
    reasons: dict[int, str] = {}
    while (unsettled := fits < at_most).any():
        middle = (fits + at_most + 1) // 2
        for cards in np.unique(middle[unsettled]).tolist():
            rows = np.flatnonzero(unsettled & (middle == cards))
            verdict = engine.filter(probe(cards), slots[rows], rules.TOP)
            fits[rows[verdict.passing]] = cards
            for refusal, refused in verdict.refusals:
                at_most[rows[refused]] = cards - 1
                reasons |= dict.fromkeys(rows[refused].tolist(), refusal.reason)
    return fits, reasons


def _tolerations(engine: Engine) -> tuple[Toleration, ...]:
    keys = {taint.key for node in engine.cluster.nodes for taint in node.taints}
    return tuple(
        Toleration(key, "Exists", "", "") for key in keys if key and not key.startswith(_CONDITION_TAINTS)
    )


def _probe(
    engine: Engine,
    resource: str,
    appetite: Appetite,
    tolerations: tuple[Toleration, ...],
    by_claim: bool,
    cards: int,
) -> PodInfo:
    millicores, memory = (min(each * cards, MAX_AMOUNT) for each in appetite)
    limits = {"cpu": f"{millicores}m", "memory": str(memory)} | ({} if by_claim else {resource: str(cards)})
    probe = read_pod_info({"spec": {"containers": [{"resources": {"limits": limits}}]}}, engine.policy)
    if by_claim:
        probe.pod.demand, probe.gpus = with_dra_cards(probe.pod.demand, {resource: cards}), {resource: cards}
    # Added afterwards, since a cluster may have more taints than a pod may have tolerations.
    return replace(probe, tolerations=tolerations)
