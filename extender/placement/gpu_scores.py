"""Scores that keep GPUs usable, 0 to 100."""

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, zeros
from extender.model.vendors import vendor_of
from extender.placement.gpu_rules import cards_of, model_rank
from extender.placement.question import Question

# Cards sold under one size report slightly different amounts: 81559 and 81920 MiB are both "80GB".
_SAME_SIZE = 1.1


def model_order(question: Question) -> Ints | None:
    wanted = question.incoming.wishes.models
    if len(wanted) < 2:
        return None

    def score(rank: int | None) -> int:
        return 0 if rank is None else 100 * (len(wanted) - rank) // len(wanted)

    cards = cards_of(question, next(iter(question.incoming.gpus), None))
    return cards.numbers(lambda card: score(card and model_rank(card, wanted)), question.slots)


def smallest_card(question: Question, viable: Mask) -> Floats | None:
    """100 for the smallest card that serves; under 50 for the others, so that packing cannot outvote it."""
    cards = cards_of(question, next(iter(question.incoming.gpus)))
    sizes = cards.numbers(lambda card: (card and card.memory_mib) or 0, question.slots)
    known = sizes[viable & (sizes > 0)]
    if not len(known):
        return None
    smallest = int(known.min())
    return np.where(sizes <= smallest * _SAME_SIZE, 100.0, 50 * smallest / np.maximum(sizes, 1))


def packing(question: Question) -> Floats:
    """Half for not breaking into an idle node, half for a tight fit.

    One GPU on an 8-GPU node scores 6 if the node is idle, 57 with one in use and 100 with seven.
    """
    total = np.zeros(len(question.slots))
    for resource, wanted in question.incoming.gpus.items():
        used = question.requested(resource)
        left = np.maximum(question.allocatable(resource) - used - wanted, 0)
        total += 50 * ((used > 0) | (left == 0)) + 50 / (1 + left)
    return total / len(question.incoming.gpus)


def gpu_spreading(question: Question) -> Floats:
    """The share of the node's GPUs that is free."""
    total = np.zeros(len(question.slots))
    for resource in question.incoming.gpus:
        allocatable = question.allocatable(resource)
        total += 100 * np.maximum(allocatable - question.requested(resource), 0) / np.maximum(allocatable, 1)
    return total / len(question.incoming.gpus)


def no_stranding(question: Question) -> Floats:
    """100 / (1 + GPUs newly stranded). Free GPUs are stranded beyond the node's free share of CPU or memory.

    A pod that takes half the CPUs of an idle 8-GPU node and one GPU leaves 7 free and 4 fed: it scores 25.
    """
    installed, used = _all_gpus(question)
    free, demand = np.maximum(installed - used, 0), question.incoming.pod.demand
    fed_before, fed_after = installed.astype(np.float64), installed.astype(np.float64)
    for resource in ("cpu", "memory"):
        allocatable = question.allocatable(resource)
        gpus_per_unit = installed / np.maximum(allocatable, 1)
        fed = installed - question.requested(resource) * gpus_per_unit * (allocatable > 0)
        np.minimum(fed_before, fed, out=fed_before)
        np.minimum(
            fed_after, fed - demand.get(resource, 0) * gpus_per_unit * (allocatable > 0), out=fed_after
        )
    before = np.maximum(free - np.maximum(fed_before, 0), 0)
    after = np.maximum(free - sum(question.incoming.gpus.values()) - np.maximum(fed_after, 0), 0)
    newly_stranded: Floats = np.maximum(after - before, 0)
    return 100 / (1 + newly_stranded)


def off_gpu_nodes(question: Question) -> Floats | None:
    """For a pod with no GPUs: 100 on a node that has none, at most 50 on the others."""
    installed, _ = _all_gpus(question)
    return np.where(installed == 0, 100.0, no_stranding(question) / 2) if installed.any() else None


def _all_gpus(question: Question) -> tuple[Ints, Ints]:
    installed, used = zeros(len(question.slots)), zeros(len(question.slots))
    for resource in question.cluster.nodes.allocatable:
        if vendor_of(resource, question.policy.gpu.resources):
            installed += question.allocatable(resource)
            used += question.requested(resource)
    return installed, used
