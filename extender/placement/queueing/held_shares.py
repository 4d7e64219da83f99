"""`maxHeldPercent`: how much of each GPU model is held, and so which nodes the next job may hold."""

from collections import Counter

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.gpu.card_labels import Card
from extender.model.gpu.shares import CARDS
from extender.model.gpu.vendors import vendor_of
from extender.model.node_annotations.held_room import HeldRoom
from extender.model.pod.info import PodInfo
from extender.placement.devices.cards import cards_of
from extender.placement.engine import Engine
from extender.placement.packing.gpu_room import installed_gpus, room_on
from extender.placement.queueing.line import WaitingJob
from extender.placement.seats import free_on


class HeldShares:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._state = engine.survey()
        self._held: Counter[tuple[str, ...]] = Counter()  # GPUs, by the names of the model
        # Further holds make up for bad guesses. Behind a known start they mostly keep backfill out.
        self._timed: set[tuple[str, ...]] = set()
        self._taken: list[str] = []
        self._open: dict[tuple[str, int], Mask | None] = {}

    def open_to(self, job: WaitingJob) -> Mask | None:
        """Per slot; None if no node is. The first job to hold a model may exceed its share."""
        member = next(each for each in job.members if each.gpus)
        if (key := (next(iter(member.gpus)), job.gpus)) not in self._open:
            open_nodes = self._within_share(member, job.gpus)
            open_nodes[self._engine.cluster.nodes.slots_of(self._taken)] = False
            self._open[key] = open_nodes if open_nodes.any() else None
        return self._open[key]

    def add(self, node: str, record: HeldRoom) -> None:
        """A node is held for one job at a time."""
        self._taken.append(node)
        self._open.clear()
        for resource, amount in record.requests.items():
            if vendor_of(resource, self._engine.policy.gpu.resources):
                cards = cards_of(self._state, resource)
                model = _model(cards.at(self._state.cluster.nodes.slot_of(node)))
                self._held[model] += amount
                if record.start:
                    self._timed.add(model)

    def _within_share(self, member: PodInfo, wanted: int) -> Mask:
        nodes, state = self._engine.cluster.nodes, self._engine.state(member)
        if not self._held:
            return nodes.in_pool.copy()
        cards = cards_of(state, next(iter(member.gpus)))
        installed: Counter[tuple[str, ...]] = Counter()
        by_code = np.bincount(cards.codes[state.slots], installed_gpus(state), len(cards.values))
        for card, gpus in zip(cards.values, by_code.tolist(), strict=True):
            installed[_model(card)] += gpus
        share = self._engine.policy.queueing.max_held_percent / 100
        full = {model for model, held in self._held.items() if held + wanted > share * installed[model]}
        full |= self._timed
        return nodes.mask_of(state.slots[cards.where(lambda card: _model(card) not in full, state.slots)])


def idle_held(engine: Engine) -> dict[tuple[str, str], int]:
    """By node and resource: the GPUs that are free, and kept for a waiting job."""
    cluster, idle = engine.cluster, {}
    for node, record in cluster.holds.held().items():
        kept = {
            name: n for name, n in record.requests.items() if vendor_of(name, engine.policy.gpu.resources)
        }
        for name, free in free_on(cluster, slot := cluster.nodes.slot_of(node), kept).items():
            if name == CARDS and cluster.nodes.cards.shared[slot]:
                free = int(room_on(engine.survey(np.array([slot]))).whole[0])
            idle[node, name] = min(max(free, 0), kept[name])
    return idle


def _model(card: Card | None) -> tuple[str, ...]:
    return card.models if card else ()
