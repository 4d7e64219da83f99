"""What is left on GPU nodes, and how much of it a pod of a given size could use."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from extender.cluster.arrays import Ints, zeros
from extender.cluster.cards import CONTAINERS, CORES, MEMORY
from extender.cluster.nodes import NodeTable
from extender.model.gpu import shares
from extender.model.gpu.vendors import vendor_of
from extender.model.policy import Policy
from extender.placement.cycle_state import CycleState

Singles: TypeAlias = NDArray[np.float32]

# A free GPU is "fed" if the node has the CPU and memory for a pod to use it. Pods differ, so a node is
# taken to feed 1.5 times as many as pods of one size could use. Of the other GPUs, half count as lost.
# Both figures were tuned with those in workload_mix.py.
_FEEDING_SLACK = 1.5
_UNFED_LOSS = 0.5
_ROUNDING = 1e-5  # for the error of float32
_UNLIMITED = 1e30  # stands for a resource that the node does not list


class Room(NamedTuple):
    """One row per node."""

    cpu: Singles
    memory: Singles
    whole: Singles  # idle cards
    partial: Singles  # the free fraction of each card that is partly in use; 0 for the others

    def rows(self, rows: Ints) -> "Room":
        return Room(self.cpu[rows], self.memory[rows], self.whole[rows], self.partial[rows])

    def free(self) -> Singles:
        free: Singles = self.whole + self.partial.sum(axis=1)
        return free


class Sizes(NamedTuple):
    """One column per pod size."""

    per_cpu: Singles  # 1 / millicores
    per_byte: Singles
    cards: Singles


def gpu_resources(state: CycleState) -> list[str]:
    return gpu_resources_of(state.cluster.nodes, state.policy)


def gpu_resources_of(nodes: NodeTable, policy: Policy) -> list[str]:
    extra = policy.gpu.resources
    return nodes.remembered(("GPUs", extra), lambda: [r for r in nodes.allocatable if vendor_of(r, extra)])


def installed_gpus(state: CycleState) -> Ints:
    installed, cards = zeros(len(state.slots)), state.cluster.nodes.cards
    for resource in gpu_resources(state):
        installed += state.allocatable(resource)
    if not cards.width:
        return installed
    return np.where(cards.shared[state.slots], cards.usable[state.slots], installed)


def room_on(state: CycleState) -> Room:
    table, whole = state.cluster.nodes.cards, zeros(len(state.slots))
    for resource in gpu_resources(state):
        free = np.maximum(state.allocatable(resource) - state.requested(resource), 0)
        whole += free * ~table.shared[state.slots] if resource == shares.CARDS else free
    cpu, memory = (_free(state, resource) for resource in ("cpu", "memory"))
    if not table.width:
        return Room(cpu, memory, whole.astype(np.float32), np.zeros((len(whole), 0), np.float32))
    limits, use = table.limits.take(state.slots, axis=1), state.card_use()
    open_cards = use[CONTAINERS] < limits[CONTAINERS]
    idle = open_cards & (use[CONTAINERS] == 0)
    taken = np.maximum(use[MEMORY] / np.maximum(limits[MEMORY], 1), use[CORES] / np.maximum(limits[CORES], 1))
    partial = np.maximum(1 - taken, 0) * (open_cards & ~idle)
    return Room(cpu, memory, (whole + idle.sum(axis=1)).astype(np.float32), partial.astype(np.float32))


def usable(room: Room, sizes: Sizes, fractions: Singles) -> Singles:
    """GPUs that each size could use on each node. `fractions` is its part of one card there.

    With one idle card and 0.3 of another free, a 0.25 share could use 1.3, a 0.5 share 1, and a
    two-card pod none. With CPU for only one such 0.5 share, 0.75 is fed and it counts 0.875.
    """
    gpus: Singles = room.whole[:, None] * (room.whole[:, None] >= sizes.cards)
    if room.partial.size:
        pieces = np.sort(room.partial, axis=1)
        pieces = pieces[:, pieces.max(axis=0) > 0]
        large_enough = pieces[:, :, None] >= (fractions - _ROUNDING)[:, None, :]
        gpus += (pieces[:, None, :] @ large_enough.astype(np.float32))[:, 0]
    pods = np.minimum(room.cpu[:, None] * sizes.per_cpu, room.memory[:, None] * sizes.per_byte)
    unfed = np.maximum(gpus - pods * fractions * (sizes.cards * _FEEDING_SLACK), 0)
    result: Singles = (gpus - _UNFED_LOSS * unfed) * (pods >= 1 - _ROUNDING)
    return result


def _free(state: CycleState, resource: str) -> Singles:
    """One more than is left, so that a pod that asks for none fits a node that has none left."""
    allocatable = state.allocatable(resource)
    free = np.where(allocatable > 0, allocatable - state.requested(resource) + 1, _UNLIMITED)
    return free.astype(np.float32)
