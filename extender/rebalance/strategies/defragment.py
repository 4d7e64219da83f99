"""DefragmentGPUs: gathers idle GPUs on one node, for a Pending pod or to keep whole nodes free."""

from functools import partial

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.fields import Count, CountOrZero
from extender.model.incoming import Incoming
from extender.model.pods import JOB
from extender.placement.reserved import is_live
from extender.placement.victims import choose_victims
from extender.rebalance.arguments import Scoped
from extender.rebalance.draft import Draft
from extender.rebalance.plan import Beneficiary
from extender.rebalance.residents import Mark, Resident
from extender.rebalance.strategies.base import Strategy, Welcome
from extender.rebalance.strategies.clearing import Cost, Prospect, cheapest_clearing, cost_of
from extender.rebalance.strategies.gpu_nodes import GpuNodes
from extender.rebalance.turn import Goal, Turn

MAX_PENDING_PODS = 100


class DefragmentGPUs(Strategy, Scoped):
    point = "balance"
    pending_pods: bool = True
    free_nodes: CountOrZero = 0
    max_moves_per_node: Count = 8
    move_jobs: bool = False
    move_single_replicas: bool = False

    def welcome(self, draft: Draft) -> Welcome | None:
        nodes = GpuNodes(draft)

        def not_needed_free(resident: Resident) -> Mask | None:
            free = nodes.wholly_free()
            return ~free if resident.gpus and np.count_nonzero(free) <= self.free_nodes else None

        return not_needed_free if self.free_nodes else None

    def run(self, turn: Turn) -> None:
        search = _Search(self, turn)
        if self.pending_pods:
            search.serve_pending_pods()
        search.free_whole_nodes()

    def objection(self, turn: Turn, resident: Resident) -> str | None:
        if not self.covers(resident.pod):
            return "the plugin's namespaces or labelSelector leave it out"
        if reason := turn.objection(resident):
            return reason
        if not turn.destinations.steers(resident):
            return f"its scheduler, {resident.scheduler}, is not known to call kube-extender"
        if Mark.FORCED in resident.marks:
            return None
        if Mark.OPTS_OUT in resident.marks:
            return "it opts out"
        if not self.move_jobs and (JOB in resident.pod.labels or "Job" in resident.owner_kinds):
            return "it belongs to a job"
        is_single = turn.draft.replicas(resident) < 2
        return "it is a single replica" if is_single and not self.move_single_replicas else None


class _Search:
    def __init__(self, args: DefragmentGPUs, turn: Turn) -> None:
        self._args = args
        self._turn = turn
        self._draft = turn.draft
        self._cluster = turn.draft.cluster
        self._leaving = [uid for uid, pod in self._cluster.pods.items() if pod.terminating]
        self._movable: dict[int, list[Resident]] = {}

    def serve_pending_pods(self) -> None:
        turn = self._turn
        waiting = [each for each in self._draft.waiting() if each.gpus and Mark.GATED not in each.marks]
        waiting = [each for each in waiting if turn.destinations.replacement(each).gpus]
        waiting.sort(key=lambda each: (-each.pod.priority, each.created))
        if not waiting:
            turn.note("no GPU pod is Pending")
        in_vain: dict[bytes, str] = {}  # replicas fare alike
        searches = 0
        for resident in waiting:
            reason = in_vain.get(resident.template) or self._reason_to_wait(resident)
            if not reason and searches == MAX_PENDING_PODS:
                reason = f"only {MAX_PENDING_PODS} Pending pods are looked at in a round"
            if not reason:
                searches += 1
                if reason := self._serve(resident):
                    in_vain[resident.template] = reason
            if reason:
                turn.note(reason, resident)

    def free_whole_nodes(self) -> None:
        draft, wanted, nodes = self._draft, self._args.free_nodes, GpuNodes(self._draft)
        while (free := np.count_nonzero(nodes.wholly_free())) < wanted:
            in_use = nodes.usable & ~nodes.wholly_free()
            prospects, held = [], nodes.held()
            for slot in np.flatnonzero(in_use & draft.open).tolist():
                movable = [each for each in self._movable_on(slot) if nodes.held_by(each.pod)]
                if (
                    sum(nodes.held_by(each.pod) for each in movable) == held[slot]
                    and len(movable) <= self._args.max_moves_per_node
                ):
                    prospects.append(Prospect(cost_of(movable), slot, movable))
            everyone = {prospect.slot: len(prospect.movable) for prospect in prospects}
            goal = Goal(f"{free} of {wanted} GPU node(s) are wholly free", in_use, keeps_wishes=False)
            found = cheapest_clearing(self._turn, prospects, partial(_all_or_none, everyone), goal)
            if not found:
                self._turn.note(
                    f"{free} of {wanted} GPU node(s) are wholly free, and no other can be cleared"
                )
                return
            draft.open[found[0]] = False
            self._turn.keep(found[1])

    def _reason_to_wait(self, resident: Resident) -> str | None:
        if resident.nominated_node:
            return "its scheduler is already preempting for it"
        if resident.pod.uid in self._turn.cautions.helped_in_vain:
            return "a node was recently cleared for it in vain"
        if self._turn.destinations.replacement(resident).gang:
            return "it belongs to a gang, which one cleared node would not start"
        return None

    def _serve(self, resident: Resident) -> str | None:
        """Why no moves were planned for it, if none were."""
        turn, draft, cluster = self._turn, self._draft, self._cluster
        incoming, slots = turn.destinations.replacement(resident), cluster.nodes.all_slots()
        with cluster.without(self._leaving):
            verdict = turn.destinations.judge(resident, slots)
            if verdict.passing.any():
                best = slots[verdict.passing][
                    draft.engine.score_feasible(incoming, slots[verdict.passing]).argmax()
                ]
                placed = draft.engine.placed_on(incoming, cluster.nodes.names[best])
            else:
                placed, prospects = None, self._prospects(incoming, slots[verdict.curable()].tolist())
        if placed:  # it takes that room, which the next Pending pod then cannot have
            cluster.set_pod(placed)
            turn.note("it fits without any move", resident)
            return None
        if not verdict.curable().any():
            return "it would not fit even an empty node"
        goal = Goal(f"makes room for {resident.pod.full_name}", draft.open, keeps_wishes=False)
        if not (found := cheapest_clearing(turn, prospects, partial(self._victims, resident), goal)):
            return "no allowed moves make room for it"
        with cluster.without(self._leaving):
            placed = draft.engine.placed_on(incoming, cluster.nodes.names[found[0]])
        cluster.set_pod(placed)
        draft.open[found[0]] = False
        turn.keep(found[1], Beneficiary(incoming, placed))
        return None

    def _prospects(self, incoming: Incoming, slots: list[int]) -> list[Prospect]:
        cluster, priority = self._cluster, incoming.pod.priority
        resource, wanted = next(iter(incoming.gpus.items()))
        idle = cluster.nodes.allocatable_of(resource) - cluster.firm.requested(resource)
        if idle[self._draft.open].clip(0).sum() < wanted and not cluster.nodes.cards.width:
            return []
        promised = [
            cluster.nodes.slot_of(node)
            for node, reservations in cluster.nodes.reservations.items()
            if any(each.uid == incoming.pod.uid and is_live(cluster, each) for each in reservations)
        ]
        prospects = []
        for slot in promised or slots:
            if self._draft.in_scope[slot] and self._draft.open[slot]:
                movable = [each for each in self._movable_on(slot) if each.pod.priority <= priority]
                cost = _least_cost(movable, resource, wanted - int(idle[slot]))
                if cost and cost.pods <= self._args.max_moves_per_node:
                    prospects.append(Prospect(cost, slot, movable))
        return prospects

    def _victims(self, waiting: Resident, slot: int, movable: list[Resident]) -> list[Resident] | None:
        cluster, by_uid = self._cluster, {each.pod.uid: each for each in movable}

        def fits() -> bool:
            return bool(self._turn.destinations.judge(waiting, np.array([slot])).passing[0])

        with cluster.without([pod.uid for pod in cluster.firm.pods_on(slot) if pod.terminating]):
            victims = choose_victims(cluster, waiting.pod, slot, [each.pod for each in movable], fits)
        if victims is None or len(victims) > self._args.max_moves_per_node:
            return None
        return [by_uid[pod.uid] for pod in victims]

    def _movable_on(self, slot: int) -> list[Resident]:
        if slot not in self._movable:
            self._movable[slot] = []
            for resident in self._draft.residents_on(slot):
                if not (reason := self._args.objection(self._turn, resident)):
                    self._movable[slot].append(resident)
                elif resident.gpus:
                    self._turn.note(reason, resident)
        return [each for each in self._movable[slot] if each.pod.uid not in self._draft.moved]


def _least_cost(movable: list[Resident], resource: str, lacking: int) -> Cost | None:
    """No set of moves is cheaper. None if all of them together free too few GPUs."""
    if lacking <= 0:  # it lacks something else, such as CPU or room on a shared card
        return Cost(1, 0) if movable else None
    freed = 0
    for count, gpus in enumerate(
        sorted((each.pod.demand.get(resource, 0) for each in movable), reverse=True), 1
    ):
        if (freed := freed + gpus) >= lacking:
            return Cost(count, lacking)
    return None


def _all_or_none(everyone: dict[int, int], slot: int, movable: list[Resident]) -> list[Resident] | None:
    return movable if len(movable) == everyone[slot] else None
