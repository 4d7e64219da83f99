"""Room that an eviction freed is kept for the pod that it was freed for."""

from dataclasses import replace

import numpy as np

from extender.cluster.state import Cluster
from extender.model.pods import Pod
from extender.model.reservations import Reservation
from extender.placement.card_fit import shared_cards
from extender.placement.question import Question, Refusal, Refusals
from extender.placement.stock_rules import resources


def is_live(cluster: Cluster, reservation: Reservation) -> bool:
    waiting = cluster.pods.get(reservation.uid)
    return bool(waiting and not waiting.node) and reservation.holds_at(cluster.wall_clock())


def pods_reserved_against(cluster: Cluster, pod: Pod) -> list[Pod]:
    """Stand-ins for the pods whose room this one may not take: those of equal or higher priority."""
    return [
        reservation.as_pod(node)
        for node, reservations in cluster.nodes.reservations.items()
        for reservation in reservations
        if reservation.uid != pod.uid
        and reservation.priority >= pod.priority
        and is_live(cluster, reservation)
    ]


def reservations(question: Question) -> Refusals:
    cluster = question.cluster
    if not cluster.nodes.reservations or not (
        stand_ins := pods_reserved_against(cluster, question.incoming.pod)
    ):
        return
    rows = np.flatnonzero(np.isin(question.slots, cluster.nodes.slots_of([pod.node for pod in stand_ins])))
    narrowed, refused = replace(question, slots=question.slots[rows]), ~question.everywhere()
    with cluster.what_if(beside=stand_ins):
        for refusal, lacking in (*resources(narrowed), *shared_cards(narrowed)):
            if refusal.curable:
                refused[rows] |= lacking
    yield Refusal("room on the node is reserved for another pod", curable=True), refused
