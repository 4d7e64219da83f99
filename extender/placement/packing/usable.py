"""How many of a node's free GPUs a pod of a given size could use."""

from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Ints
from extender.placement.packing.gpu_room import Room, Singles

# A free GPU is "fed" if the node has the CPU and memory for a pod to use it. Pods differ, so a node is
# taken to feed 1.5 times as many as pods of one size could use.
_FEEDING_SLACK = 1.5
_UNFED_LOSS = 0.6  # an unfed GPU keeps the rest of its worth, since a more frugal pod may still use it
_ROUNDING = 1e-5  # for the error of float32


class Sizes(NamedTuple):
    """One column per pod size."""

    per_cpu: Singles  # 1 / millicores
    per_byte: Singles
    cards: Singles
    share: Ints  # its column in `fractions`: many sizes take the same part of a card


def pods_fed(room: Room, sizes: Sizes) -> Singles:
    """How many pods of each size the free CPU and memory of each node are enough for, not rounded."""
    cpu, memory = np.maximum(room.cpu, 0), np.maximum(room.memory, 0)
    pods: Singles = np.minimum(cpu[:, None] * sizes.per_cpu, memory[:, None] * sizes.per_byte)
    return pods


def usable(room: Room, sizes: Sizes, fractions: Singles, pods: Singles) -> Singles:
    """GPUs that each size could use on each node. `fractions` has each share's part of one card there.

    With one idle card and 0.3 of another free, a 0.25 share could use 1.3, a 0.5 share 1, and a
    two-card pod none. With CPU for only one such 0.5 share, 0.75 is fed and it counts 0.85.
    """
    gpus: Singles = room.whole[:, None] * (room.whole[:, None] >= sizes.cards)
    if room.partial.size:
        pieces = np.sort(room.partial, axis=1)
        pieces = pieces[:, pieces.max(axis=0) > 0]
        large_enough = pieces[:, :, None] >= (fractions - _ROUNDING)[:, None, :]
        gpus += (pieces[:, None, :] @ large_enough.astype(np.float32))[:, 0].take(sizes.share, axis=1)
    fed = pods * fractions.take(sizes.share, axis=1) * (sizes.cards * _FEEDING_SLACK)
    gpus -= _UNFED_LOSS * (gpus - np.minimum(gpus, fed))
    gpus *= pods >= 1 - _ROUNDING
    return gpus


def within_reach(room: Room, sizes: Sizes, pods: Singles) -> Singles:
    """How many pods of each whole-card size a node has room for, or is close to having room for.

    Pods finish, so a node that is nearly free is the likeliest to take the next large one. Under one pod
    the amount is squared: with 6 of 8 GPUs free an 8-GPU pod counts 0.56, and with 2 free 0.06. A small
    pod thus costs more on the emptier node, which is left to drain.
    """
    count: Singles = np.minimum(room.free()[:, None] / sizes.cards, pods)
    count *= np.minimum(count, 1)
    return count
