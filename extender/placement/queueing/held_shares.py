"""`maxHeldPercent`: how much of each GPU model is held, and so which nodes the next job may hold."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.gpu.card_labels import Card
from extender.model.gpu.shares import CARDS
from extender.model.gpu.vendors import vendor_of
from extender.model.pod.info import read_pod_info
from extender.placement.decision import Placement
from extender.placement.engine import Engine
from extender.placement.filters.gpu_rules import cards_of
from extender.placement.packing.gpu_room import installed_gpus, room_on
from extender.placement.queueing.line import WaitingJob
from extender.placement.seats import free_on


class HeldShares:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._held: Counter[tuple[str, ...]] = Counter()  # GPUs, by the names of the model

    def open_to(self, job: WaitingJob) -> Mask:
        """Per slot. The first job to hold a model may exceed its share."""
        nodes = self._engine.cluster.nodes
        if not self._held:
            return nodes.in_pool.copy()
        state = self._engine.state(member := next(each for each in job.members if each.gpus))
        cards = cards_of(state, next(iter(member.gpus)))
        installed: Counter[tuple[str, ...]] = Counter()
        by_code = np.bincount(cards.codes[state.slots], installed_gpus(state), len(cards.values))
        for card, gpus in zip(cards.values, by_code.tolist(), strict=True):
            installed[_model(card)] += gpus
        share = self._engine.policy.queueing.max_held_percent / 100
        full = {model for model, held in self._held.items() if held + job.gpus > share * installed[model]}
        return nodes.mask_of(state.slots[cards.where(lambda card: _model(card) not in full, state.slots)])

    def add(self, placements: Iterable[Placement]) -> None:
        for member, node, *_ in placements:
            if member.gpus:
                state = self._engine.state(member)
                cards = cards_of(state, next(iter(member.gpus)))
                card = cards.values[cards.codes[state.cluster.nodes.slot_of(node)]]
                self._held[_model(card)] += sum(member.gpus.values())


def idle_held(engine: Engine) -> dict[tuple[str, str], int]:
    """By node and resource: the GPUs that are free, and kept for a waiting job."""
    cluster, idle = engine.cluster, {}
    for node, record in cluster.holds.held().items():
        kept = {
            name: n for name, n in record.requests.items() if vendor_of(name, engine.policy.gpu.resources)
        }
        for name, free in free_on(cluster, slot := cluster.nodes.slot_of(node), kept).items():
            if name == CARDS and cluster.nodes.cards.shared[slot]:
                free = int(room_on(engine.state(read_pod_info({}, engine.policy), np.array([slot]))).whole[0])
            idle[node, name] = min(max(free, 0), kept[name])
    return idle


def _model(card: Card | None) -> tuple[str, ...]:
    return card.models if card else ()
