"""What is left on GPU nodes."""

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
from extender.placement.memos import mixed

Singles: TypeAlias = NDArray[np.float32]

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


def fingerprints(state: CycleState, node_class: Ints) -> Ints:
    """Equal for nodes whose room is worth the same, short of a collision of 64-bit hashes."""
    prints = node_class[state.slots]
    for resource in ("cpu", "memory", *gpu_resources(state)):
        prints = mixed(prints, state.allocatable(resource) - state.requested(resource))
    return prints + state.card_prints() if state.cluster.nodes.cards.width else prints


def _free(state: CycleState, resource: str) -> Singles:
    """One more than is left, so that a pod that asks for none fits a node that has none left."""
    allocatable = state.allocatable(resource)
    free = np.where(allocatable > 0, allocatable - state.requested(resource) + 1, _UNLIMITED)
    return free.astype(np.float32)
