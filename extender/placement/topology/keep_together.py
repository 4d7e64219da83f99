"""`keep-together`: a job's pods gather in the narrowest network domain that can hold them."""

from dataclasses import replace

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, zeros
from extender.cluster.cards import CONTAINERS, CORES, MEMORY
from extender.cluster.pods import PodQuery, in_namespaces
from extender.model.gpu.shares import Ask
from extender.model.pod.record import CONTROLLER, JOB
from extender.model.selectors import equal_to
from extender.placement import rules
from extender.placement.admission.gangs import job_size
from extender.placement.cycle_state import CycleState
from extender.placement.devices.card_fit import eligible_cards, memory_needed
from extender.placement.filters.gpu_rules import uncounted_by_dra
from extender.placement.packing.gpu_room import room_on
from extender.placement.seats import counted_demand
from extender.placement.topology.domains import count_by_domain, domains_of


def keep_together(state: CycleState, viable: Mask) -> Ints | None:
    """Ranks nodes by the job's pods in their domain, narrowest key first; then by room for the rest."""
    pod, keys = state.pod_info.pod, state.pod_info.annotations.together
    bond = next((key for key in (JOB, CONTROLLER) if key in pod.labels), None)
    if not keys or not bond:
        return None
    everywhere = state.cluster.nodes.all_slots()
    query = PodQuery(in_namespaces(pod.namespace), equal_to({bond: pod.labels[bond]}))
    to_place = job_size(state.cluster, state.pod_info) - int(state.count(query).sum())
    seats = _seats(replace(state, slots=everywhere)) if to_place > 1 else None
    company, holds_all, holds_some = [], [], []
    for key in keys:
        domains = domains_of(state, key, state.slots)
        company.append(count_by_domain(state, key, query, everywhere)[domains] * (domains > 0))
        if seats is not None:
            label = state.cluster.nodes.label(key)
            by_domain = np.bincount(label.codes[everywhere], seats, len(label.values))
            holds_some.append(np.minimum(by_domain[domains], to_place) * (domains > 0))
            holds_all.append(holds_some[-1] == to_place)
    labelled = [domains_of(state, key, state.slots) > 0 for key in keys]
    rivals = viable if viable.any() else state.everywhere()
    return _ranked([*company, *holds_all, *holds_some, *labelled], rivals)


def _seats(state: CycleState) -> Floats:
    """How many such pods each node could take."""
    pod_info = state.pod_info
    seats = np.where(rules.run_filters(state, rules.WITHOUT_VOLUMES).passing, np.inf, 0)
    for resource, amount in counted_demand(state).items():
        free = np.maximum(state.allocatable(resource) - state.requested(resource), 0)
        seats = np.minimum(seats, free // amount)
    if pod_info.share_request and pod_info.share_request.is_share and state.cluster.shared_gpus:
        seats = np.minimum(seats, _seats_on_cards(state, pod_info.share_request.asks))
    elif (cards := sum(pod_info.gpus.values())) and not uncounted_by_dra(state):
        seats = np.minimum(seats, room_on(state).whole // cards)
    return seats


def _seats_on_cards(state: CycleState, asks: tuple[Ask, ...]) -> Ints:
    """An estimate for a pod with several containers: each is taken to be as large as its largest."""
    ask, limits = max(asks), state.cluster.nodes.cards.limits.take(state.slots, axis=1)
    free = np.maximum(limits - state.card_use(), 0)
    places = np.minimum(free[MEMORY] // memory_needed(ask, limits), free[CONTAINERS])
    if ask.cores:
        places = np.minimum(places, free[CORES] // ask.cores)
    wanted = max(sum(each.cards for each in asks if not each.is_init), ask.cards, 1)
    seats: Ints = (places * eligible_cards(state)).sum(axis=1) // wanted
    return seats


def _ranked(criteria: list[np.ndarray], viable: Mask) -> Ints:
    """100 for the viable nodes that are best by each criterion in turn; fewer the sooner a node drops out."""
    best, points = viable.copy(), zeros(len(viable))
    for criterion in criteria:
        best &= criterion == criterion[best].max()
        points += best
    return points * 100 // len(criteria)
