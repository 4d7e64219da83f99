"""How many of a node's free GPUs a pod of a given size could use."""

from typing import NamedTuple

import numpy as np

from extender.placement.packing.gpu_room import Room, Singles

# A free GPU is "fed" if the node has the CPU and memory for a pod to use it. Pods differ, so a node is
# taken to feed 1.5 times as many as pods of one size could use. Of the other GPUs, half count as lost.
# Both figures were tuned with those in workload_mix.py.
_FEEDING_SLACK = 1.5
_UNFED_LOSS = 0.5
_ROUNDING = 1e-5  # for the error of float32


class Sizes(NamedTuple):
    """One column per pod size."""

    per_cpu: Singles  # 1 / millicores
    per_byte: Singles
    cards: Singles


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
