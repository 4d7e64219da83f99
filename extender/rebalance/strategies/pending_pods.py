"""Which Pending GPU pods get a node cleared for them, and in what order."""

from collections.abc import Hashable

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.pod.footprint import NO_FOOTPRINT
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod, real_demand
from extender.placement.filters.unevaluated import not_evaluated
from extender.rebalance.planning.draft import Draft
from extender.rebalance.planning.plan import Beneficiary
from extender.rebalance.planning.turn import Turn
from extender.rebalance.state.residents import Resident
from extender.rebalance.strategies.clearing import Clearings

# A pod that the totals already rule out does not count, or a long queue of such pods would starve the rest.
MAX_SEARCHES = 100


def serve_pending_pods(turn: Turn, clearings: Clearings) -> None:
    waiting = [each for each in turn.draft.waiting() if each.gpus]
    waiting.sort(key=lambda each: (-each.pod.priority, each.created))
    finder, wants_gpus = _RoomFinder(turn, clearings), False
    in_vain: dict[Hashable, str | None] = {}
    for resident in waiting:
        if not (pod_info := turn.destinations.replacement(resident)).gpus:
            continue  # its device is of another kind
        wants_gpus = True
        likeness = _likeness(turn.draft, resident, pod_info)
        if not (reason := _reason_to_wait(turn, resident, pod_info) or in_vain.get(likeness)):
            reason = in_vain[likeness] = finder.serve(resident, pod_info)
        if reason:
            turn.note(reason, resident)
    finder.finish()
    if not wants_gpus:
        turn.note("no GPU pod is Pending")


def _likeness(draft: Draft, resident: Resident, pod_info: PodInfo) -> Hashable:
    """Equal for pods that fare alike. A Job's pods differ in their labels, which seldom matter."""
    pod = resident.pod
    counts_pods = pod_info.constraints or pod_info.spread_rules or pod.footprint is not NO_FOOTPRINT
    if counts_pods or draft.engine.policy.plugins or any(draft.cluster.assumed.terms.selecting(pod.labels)):
        return resident.template, *(each.is_hard_at(draft.survey.now) for each in pod_info.spread_rules)
    return (
        (resident.scheduler, pod.priority, *pod.demand.items(), pod_info.share_request),
        (pod_info.node_selector, pod_info.required_terms, pod_info.tolerations, pod_info.required_features),
        (pod_info.annotations, pod_info.bad_annotation, pod_info.unevaluated),
    )


def _reason_to_wait(turn: Turn, resident: Resident, pod_info: PodInfo) -> str | None:
    if resident.nominated_node:
        return "its scheduler is already preempting for it"
    if pod_info.unevaluated:
        return not_evaluated(pod_info.unevaluated).reason
    if resident.pod.uid in turn.cautions.helped_in_vain:
        return "a node was recently cleared for it in vain"
    return "it belongs to a gang, which one cleared node would not start" if pod_info.gang else None


class _RoomFinder:
    def __init__(self, turn: Turn, clearings: Clearings) -> None:
        self._turn = turn
        self._draft = turn.draft
        self._clearings = clearings
        self._searches = 0
        self._fitting: list[Pod] = []  # those that need no move, as placed

    def serve(self, resident: Resident, pod_info: PodInfo) -> str | None:
        """Why it stays Pending, if it does."""
        turn, draft, clearings = self._turn, self._draft, self._clearings
        if self._searches >= MAX_SEARCHES:
            return f"only {MAX_SEARCHES} Pending pods are searched for in a round"
        verdict = turn.destinations.filter(resident, draft.every_slot)
        if not (possible := (verdict.passing | verdict.resolvable()) & draft.ready).any():
            return "it would not fit even an empty node"
        if any(clearings.idle(name)[draft.ready].clip(0).sum() < n for name, n in pod_info.gpus.items()):
            return "the cluster has too few idle GPUs for it"
        has_amounts = possible.copy()
        for resource, amount in real_demand(resident.pod).items():
            has_amounts &= clearings.idle(resource) >= amount
        tried = clearings.nodes_tried
        served = self._fits_as_it_is(resident, has_amounts) or self._clear_for(resident, pod_info, possible)
        self._searches += bool(has_amounts.any() or clearings.nodes_tried > tried)
        return None if served else "no allowed moves make room for it"

    def finish(self) -> None:
        """A pod that fits may stay Pending for reasons that we cannot see.

        So its room is withheld but does not count as load, or every round would move pods because of it.
        """
        for placed in self._fitting:
            self._draft.what_if.remove(placed.uid)
            self._draft.withhold(placed)

    def _fits_as_it_is(self, resident: Resident, nodes: Mask) -> bool:
        destinations, slots = self._turn.destinations, np.flatnonzero(nodes)
        if not len(slots):
            return False
        with self._clearings.without_terminating():
            if not len(feasible := slots[destinations.filter(resident, slots).passing]):
                return False
            placed = destinations.expected_place(resident, feasible)
        self._draft.what_if.add(placed)  # the next Pending pod cannot have that room too
        self._fitting.append(placed)
        self._turn.note("it fits without any move", resident)
        return True

    def _clear_for(self, resident: Resident, pod_info: PodInfo, nodes: Mask) -> bool:
        draft = self._draft
        # Where other moves have begun to free room, a later round sees what is left to do.
        nodes = nodes & draft.in_scope & draft.open & (draft.departures == 0) & _promised(draft, resident.pod)
        if not (found := self._clearings.cheapest(resident, np.flatnonzero(nodes))):
            return False
        placed, steps = found
        draft.what_if.add(placed)
        draft.open[draft.cluster.nodes.slot_of(placed.node)] = False
        self._turn.keep(steps, Beneficiary(pod_info, placed))
        return True


def _promised(draft: Draft, pod: Pod) -> Mask:
    """The node that an earlier round began to clear for the pod. With none, every node."""
    nodes = draft.cluster.nodes
    promised = nodes.mask_of(nodes.slots_of(draft.cluster.holds.nodes_reserved_for(pod.uid)))
    return promised if promised.any() else ~promised
