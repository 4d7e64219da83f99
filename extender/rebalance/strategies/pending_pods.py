"""Which Pending GPU pods get a node cleared for them, and in what order."""

from collections.abc import Hashable

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.pod.footprint import NO_FOOTPRINT
from extender.model.pod.info import Incoming
from extender.model.pod.record import Pod, real_demand
from extender.placement.filters.unevaluated import not_evaluated
from extender.rebalance.planning.draft import Draft
from extender.rebalance.planning.plan import Beneficiary
from extender.rebalance.planning.turn import Turn
from extender.rebalance.state.residents import Mark, Resident
from extender.rebalance.strategies.clearing import Clearings

# Pods that totals alone show to be beyond help do not count, or a long queue of them would starve the rest.
MAX_SEARCHES = 100


def serve_pending_pods(turn: Turn, clearings: Clearings) -> None:
    waiting = [each for each in turn.draft.waiting() if each.gpus and Mark.GATED not in each.marks]
    waiting.sort(key=lambda each: (-each.pod.priority, each.created))
    service, wants_gpus = _Service(turn, clearings), False
    in_vain: dict[Hashable, str | None] = {}
    for resident in waiting:
        if not (incoming := turn.destinations.replacement(resident)).gpus:
            continue  # its device is of another kind
        wants_gpus = True
        likeness = _likeness(turn.draft, resident, incoming)
        if not (reason := _reason_to_wait(turn, resident, incoming) or in_vain.get(likeness)):
            reason = in_vain[likeness] = service.serve(resident, incoming)
        if reason:
            turn.note(reason, resident)
    service.finish()
    if not wants_gpus:
        turn.note("no GPU pod is Pending")


def _likeness(draft: Draft, resident: Resident, incoming: Incoming) -> Hashable:
    """Equal for pods that fare alike. A Job's pods differ in their labels, which seldom matter."""
    pod = resident.pod
    counts_pods = incoming.constraints or incoming.spread_rules or pod.footprint is not NO_FOOTPRINT
    if counts_pods or draft.engine.policy.plugins or any(draft.cluster.firm.terms.selecting(pod.labels)):
        return resident.template, *(each.is_hard_at(draft.survey.now) for each in incoming.spread_rules)
    return (
        (resident.scheduler, pod.priority, *pod.demand.items(), incoming.share_request),
        (incoming.node_selector, incoming.required_terms, incoming.tolerations, incoming.required_features),
        (incoming.wishes, incoming.bad_annotation, incoming.unevaluated),
    )


def _reason_to_wait(turn: Turn, resident: Resident, incoming: Incoming) -> str | None:
    if resident.nominated_node:
        return "its scheduler is already preempting for it"
    if incoming.unevaluated:
        return not_evaluated(incoming.unevaluated).reason
    if resident.pod.uid in turn.cautions.helped_in_vain:
        return "a node was recently cleared for it in vain"
    return "it belongs to a gang, which one cleared node would not start" if incoming.gang else None


class _Service:
    def __init__(self, turn: Turn, clearings: Clearings) -> None:
        self._turn = turn
        self._draft = turn.draft
        self._clearings = clearings
        self._searches = 0
        self._fitting: list[tuple[Pod, Pod]] = []  # those that need no move: as they are, and as placed

    def serve(self, resident: Resident, incoming: Incoming) -> str | None:
        """Why it stays Pending, if it does."""
        turn, draft, clearings = self._turn, self._draft, self._clearings
        if self._searches >= MAX_SEARCHES:
            return f"only {MAX_SEARCHES} Pending pods are searched for in a round"
        verdict = turn.destinations.judge(resident, draft.every_slot)
        if not (possible := (verdict.passing | verdict.curable()) & draft.ready).any():
            return "it would not fit even an empty node"
        if any(clearings.idle(name)[draft.ready].clip(0).sum() < n for name, n in incoming.gpus.items()):
            return "the cluster has too few idle GPUs for it"
        has_amounts = possible.copy()
        for resource, amount in real_demand(resident.pod).items():
            has_amounts &= clearings.idle(resource) >= amount
        tried = clearings.nodes_tried
        is_served = self._fits_as_it_is(resident, has_amounts) or self._clear_for(
            resident, incoming, possible
        )
        self._searches += bool(has_amounts.any() or clearings.nodes_tried > tried)
        return None if is_served else "no allowed moves make room for it"

    def finish(self) -> None:
        """A pod that fits may stay Pending for reasons that we cannot see.

        Its room is kept, but no plugin takes it for load, or each round would answer it anew.
        """
        for waiting, placed in self._fitting:
            self._draft.cluster.set_pod(waiting)
            self._draft.withhold(placed)

    def _fits_as_it_is(self, resident: Resident, nodes: Mask) -> bool:
        destinations, slots = self._turn.destinations, np.flatnonzero(nodes)
        if not len(slots):
            return False
        with self._clearings.without_terminating():
            if not len(feasible := slots[destinations.judge(resident, slots).passing]):
                return False
            placed = destinations.expected_place(resident, feasible)
        self._draft.cluster.set_pod(placed)  # the next Pending pod cannot have that room too
        self._fitting.append((resident.pod, placed))
        self._turn.note("it fits without any move", resident)
        return True

    def _clear_for(self, resident: Resident, incoming: Incoming, nodes: Mask) -> bool:
        draft = self._draft
        # Where other moves have begun to free room, a later round sees what is left to do.
        nodes = nodes & draft.in_scope & draft.open & (draft.departures == 0) & _promised(draft, resident.pod)
        if not (found := self._clearings.cheapest(resident, np.flatnonzero(nodes))):
            return False
        placed, steps = found
        draft.cluster.set_pod(placed)
        draft.open[draft.cluster.nodes.slot_of(placed.node)] = False
        self._turn.keep(steps, Beneficiary(incoming, placed))
        return True


def _promised(draft: Draft, pod: Pod) -> Mask:
    """The node that an earlier round began to clear for the pod. With none, every node."""
    nodes = draft.cluster.nodes
    promised = nodes.mask_of(nodes.slots_of(draft.cluster.holds.nodes_reserved_for(pod.uid)))
    return promised if promised.any() else ~promised
