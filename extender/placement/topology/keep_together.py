"""`keep-together`: a job's pods gather in the narrowest network domain that can hold them."""

from dataclasses import replace

import numpy as np

from extender.cluster.arrays import Floats, Ints, Mask, zeros
from extender.cluster.cards import CONTAINERS, CORES, MEMORY
from extender.cluster.pods import PodQuery, in_namespaces
from extender.model.gpu.shares import Ask
from extender.model.pod.record import CONTROLLER, JOB, real_demand
from extender.model.selectors import equal_to
from extender.placement import rules
from extender.placement.admission.gangs import job_size
from extender.placement.cycle_state import Question
from extender.placement.devices.card_fit import eligible_cards, memory_needed
from extender.placement.packing.gpu_room import room_on
from extender.placement.topology.domains import count_by_domain, domains_of


def keep_together(question: Question, viable: Mask) -> Ints | None:
    """Ranks nodes by the job's pods in their domain, narrowest key first; then by room for the rest."""
    pod, keys = question.incoming.pod, question.incoming.wishes.together
    bond = next((key for key in (JOB, CONTROLLER) if key in pod.labels), None)
    if not keys or not bond:
        return None
    everywhere = question.cluster.nodes.all_slots()
    query = PodQuery(in_namespaces(pod.namespace), equal_to({bond: pod.labels[bond]}))
    to_place = job_size(question.cluster, question.incoming) - int(question.count(query).sum())
    seats = _seats(replace(question, slots=everywhere)) if to_place > 1 else None
    company, holds_all, holds_some = [], [], []
    for key in keys:
        domains = domains_of(question, key, question.slots)
        company.append(count_by_domain(question, key, query, everywhere)[domains] * (domains > 0))
        if seats is not None:
            label = question.cluster.nodes.label(key)
            by_domain = np.bincount(label.codes[everywhere], seats, len(label.values))
            holds_some.append(np.minimum(by_domain[domains], to_place) * (domains > 0))
            holds_all.append(holds_some[-1] == to_place)
    labelled = [domains_of(question, key, question.slots) > 0 for key in keys]
    rivals = viable if viable.any() else question.everywhere()
    return _ranked([*company, *holds_all, *holds_some, *labelled], rivals)


def _seats(question: Question) -> Floats:
    """How many such pods each node could take."""
    incoming = question.incoming
    seats = np.where(rules.judge(question, rules.WITHOUT_VOLUMES).passing, np.inf, 0)
    for resource, amount in real_demand(incoming.pod).items():
        seats = np.minimum(
            seats, np.maximum((question.allocatable(resource) - question.requested(resource)) // amount, 0)
        )
    if incoming.share_request and incoming.share_request.is_share and question.cluster.shared_gpus:
        seats = np.minimum(seats, _seats_on_cards(question, incoming.share_request.asks))
    elif incoming.gpus:
        seats = np.minimum(seats, room_on(question).whole // sum(incoming.gpus.values()))
    return seats


def _seats_on_cards(question: Question, asks: tuple[Ask, ...]) -> Ints:
    """An estimate for a pod with several containers: each is taken to be as large as its largest."""
    ask, limits = max(asks), question.cluster.nodes.cards.limits.take(question.slots, axis=1)
    free = np.maximum(limits - question.card_use(), 0)
    places = np.minimum(free[MEMORY] // memory_needed(ask, limits), free[CONTAINERS])
    if ask.cores:
        places = np.minimum(places, free[CORES] // ask.cores)
    wanted = max(sum(each.cards for each in asks if not each.is_init), ask.cards, 1)
    seats: Ints = (places * eligible_cards(question)).sum(axis=1) // wanted
    return seats


def _ranked(criteria: list[np.ndarray], viable: Mask) -> Ints:
    """100 for the viable nodes that are best by each criterion in turn; fewer the sooner a node drops out."""
    best, points = viable.copy(), zeros(len(viable))
    for criterion in criteria:
        best &= criterion == criterion[best].max()
        points += best
    return points * 100 // len(criteria)
