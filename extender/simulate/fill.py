"""The fill run: pods arrive one by one, none leaves, and one that fits nowhere is skipped."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from extender.model.errors import InvalidInput
from extender.simulate.placer import Placer
from extender.simulate.workload import Request, Spot, Workload

FULL, OVERFULL = 100, 130  # arrival: the GPUs asked for so far, in percent of the cluster's
MAX_PODS = 2_000_000  # each is kept in memory, in every worker


class Figures(NamedTuple):
    """In percent. None where the run never came to it."""

    allocated_at_100: float | None
    allocated_at_130: float | None
    allocated_at_end: float
    arrival_at_end: float
    largest_placed: float | None  # of the pods with the most cards that came by 100 % arrival
    first_refusal: float | None  # the arrival at which a GPU pod was first refused


class Curves(NamedTuple):
    """In percent of all GPUs, at each whole percent of arrival."""

    allocated: list[float]
    refused: list[float]


class Fill(NamedTuple):
    figures: Figures
    curves: Curves
    spots: Sequence[Spot | None]


def arrival_order(workload: Workload, seed: int) -> list[Request]:
    """The list in random order, topped up with random copies or cut short so that it asks for 130 %."""
    dice, pods = random.Random(seed), list(workload.pods)
    wanted, asked = workload.gpu_milli * OVERFULL // 100, sum(pod.pod_type.gpu_milli for pod in pods)
    if len(pods) * wanted > MAX_PODS * asked:
        raise InvalidInput(f"filling these nodes would take over {MAX_PODS:,} such pods; try --as-given")
    while asked < wanted:
        pods.append(dice.choice(workload.pods))
        asked += pods[-1].pod_type.gpu_milli
    dice.shuffle(pods)
    while asked - pods[-1].pod_type.gpu_milli >= wanted:
        asked -= pods.pop().pod_type.gpu_milli
    return pods


def fill(workload: Workload, pods: list[Request], placer: Placer, report: Callable[[float], None]) -> Fill:
    spots = []
    for number, pod in enumerate(pods):
        spots.append(placer.place(str(number), pod.pod_type))
        report(number / len(pods))
    return Fill(*measure(workload, pods, [spot is not None for spot in spots]), spots)


def measure(workload: Workload, pods: list[Request], was_placed: list[bool]) -> tuple[Figures, Curves]:
    asked, placed = np.array([pod.pod_type.gpu_milli for pod in pods]), np.array(was_placed)
    arrival = 100 * asked.cumsum() / workload.gpu_milli
    allocated = 100 * (asked * placed).cumsum() / workload.gpu_milli
    # Each point is taken just after the pod that brings the arrival to it.
    points = arrival.searchsorted(np.arange(1, int(arrival[-1]) + 1))
    curve = [0.0, *allocated[points].tolist()]
    is_largest = np.array([pod.pod_type.cards for pod in pods]) == workload.largest_pod
    is_largest[arrival.searchsorted(FULL) + 1 :] = False
    refused_at = arrival[~placed & (asked > 0)]
    figures = Figures(
        allocated_at_100=curve[FULL] if len(curve) > FULL else None,
        allocated_at_130=curve[OVERFULL] if len(curve) > OVERFULL else None,
        allocated_at_end=float(allocated[-1]),
        arrival_at_end=float(arrival[-1]),
        largest_placed=100 * float(placed[is_largest].mean()) if is_largest.any() else None,
        first_refusal=float(refused_at[0]) if len(refused_at) else None,
    )
    return figures, Curves(curve, [0.0, *(arrival - allocated)[points].tolist()])
