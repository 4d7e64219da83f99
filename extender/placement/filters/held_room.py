"""Room that is held for a waiting job is kept from the pods behind it in line, unless they end in time."""

from dataclasses import replace
from functools import partial

import numpy as np

from extender.cluster.arrays import Ints, Mask
from extender.model.node_annotations.held_room import HeldRoom
from extender.model.parsing.times import timestamp_text
from extender.model.pod.record import SYSTEM_CRITICAL, Pod, belongs_to_its_node, real_demand
from extender.model.selectors import matches
from extender.placement.admission.gangs import gang_key, queue_order
from extender.placement.cycle_state import CycleState
from extender.placement.devices.claim_fit import cards_taken
from extender.placement.filters.promised_room import crowded_out
from extender.placement.queueing.line import name_of, owner_of
from extender.placement.rule import Miss, Reads, Refusal, Refusals, Scope, rule
from extender.placement.teams.guarantees import guaranteed_on

IS_HELD = "room on the node is held for a job"


@rule(Scope.OURS, Reads.HELD_ROOM)
def held_room(state: CycleState) -> Refusals:
    if (held := state.cluster.holds.held()) and (against := _against(state, held)):
        for guaranteed, whom in ((False, "that has waited longer"), (True, "within its team's guarantee")):
            if some := {node: each for node, each in against.items() if each.guaranteed == guaranteed}:
                # Not resolvable: whatever a victim freed there would be the waiting job's too.
                reason = f"{IS_HELD} {whom}"
                yield Refusal(reason, detail=partial(_for_whom, state, some)), would_delay(state, some)


def ends_in_time(pod: Pod, held: HeldRoom, now: float) -> bool:
    """Backfill. The kubelet enforces the deadline, and then allows the grace period."""
    if not (pod.deadline_seconds and held.start):
        return False
    return now + pod.deadline_seconds + pod.grace_seconds <= held.start.timestamp()


def would_delay(state: CycleState, held: dict[str, HeldRoom]) -> Mask:
    """The candidates on which the pod needs some of that room."""
    cluster, pod = state.cluster, state.pod_info.pod
    slots = cluster.nodes.slots_of(list(held))
    short = cluster.nodes.cards.shared[slots] & bool(state.pod_info.gpus)  # amounts do not tell which card
    demand: dict[str, int | Ints] = dict(real_demand(pod))
    if state.pod_info.need.is_evaluated:
        # A share of a card that is in use keeps that card from coming free.
        taken = cards_taken(replace(state, slots=slots)).clip(min=int(bool(state.pod_info.need.claims)))
        demand |= dict.fromkeys(state.pod_info.gpus, taken)
    for resource, amount in demand.items():
        kept = np.array([each.requests.get(resource, 0) for each in held.values()])
        free = cluster.nodes.allocatable_of(resource)[slots] - cluster.assumed.requested(resource)[slots]
        # One more user keeps a claim's cards from coming free, although it takes none.
        short |= (kept > 0) & ((amount > 0) | state.pod_info.need.joins_others) & (free - amount < kept)
    delays: Mask = cluster.nodes.mask_of(slots[short])[state.slots]
    members = ((cluster.pods.get(uid), node) for node, each in held.items() for uid in each.uids)
    clashing = [each.on(node, None) for each, node in members if each and _may_clash(pod, each)]
    return delays | crowded_out(state, clashing) if clashing else delays


def _against(state: CycleState, held: dict[str, HeldRoom]) -> dict[str, HeldRoom]:
    cluster, pod_info = state.cluster, state.pod_info
    pod, holds = pod_info.pod, cluster.holds
    if belongs_to_its_node(pod) or pod_info.pinned_by_kueue:
        return {}
    # Pods may have been evicted to free these, or the rest of its gang may be starting.
    promised = [*holds.nodes_reserved_for(pod.uid), holds.nominated.get(pod.uid, pod).node]
    fellows = cluster.jobs[gang_key(pod_info)].unbound
    rank, since = queue_order(cluster, pod_info)
    place = rank, min([since, *(each.since for each in fellows)])
    owner, now = owner_of(pod_info), cluster.wall_clock()
    return {
        node: each
        for (node, each), lead in zip(held.items(), _leads_by_guarantee(state, held), strict=True)
        if (lead, -each.priority, each.queued.timestamp()) <= (0, *place)
        and not (each.owner == owner or node in promised or ends_in_time(pod, each, now))
    }


def _leads_by_guarantee(state: CycleState, held: dict[str, HeldRoom]) -> list[int]:
    """For each hold: 1 if only the pod is within its team's guarantee, -1 if only the job is, and else 0."""
    pod = state.pod_info.pod
    if not (teams := state.teams) or pod.priority >= SYSTEM_CRITICAL or teams.is_left_to_kueue(pod):
        return [0] * len(held)
    within = guaranteed_on(replace(state, slots=state.cluster.nodes.slots_of(list(held))))
    return [own - each.guaranteed for own, each in zip(within.tolist(), held.values(), strict=True)]


def _may_clash(pod: Pod, member: Pod) -> bool:
    """Otherwise amounts are all that matters, and they are far cheaper to check."""
    return bool(pod.footprint.ports and member.footprint.ports) or any(
        term.repels and term.weight is None and matches(term.selector, other.labels)
        for one, other in ((pod, member), (member, pod))
        for term in one.footprint.terms
    )


def _for_whom(state: CycleState, held: dict[str, HeldRoom], among: Mask) -> Miss:
    cluster, row = state.cluster, int(among.argmax())
    record = held.get(cluster.nodes.names[state.slots[row]]) or next(iter(held.values()))
    fact = f"held for {name_of(cluster, record.owner)}"
    if not record.start:
        otherwise = "" if record.guaranteed else ", or use a higher priority"
        return Miss(row, fact, f"wait until that job has started{otherwise}")
    fact += f", which should start at {timestamp_text(record.start.timestamp())}"
    return Miss(row, fact, "set activeDeadlineSeconds so that the pod ends before then, or wait")
