"""DefragmentGPUs: gathers idle GPUs on one node, for a Pending pod or to keep whole nodes free."""

from functools import partial

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.parsing.fields import Count, CountOrZero
from extender.rebalance.planning.turn import Turn
from extender.rebalance.policy.arguments import Scoped
from extender.rebalance.state.residents import Mark, Resident
from extender.rebalance.strategies.base import Strategy, Welcome
from extender.rebalance.strategies.clearing import Clearings
from extender.rebalance.strategies.gpu_nodes import GpuNodes, free_whole_nodes
from extender.rebalance.strategies.pending_pods import serve_pending_pods


class DefragmentGPUs(Strategy, Scoped):
    point = "balance"
    pending_pods: bool = True
    free_nodes: CountOrZero = 0
    max_moves_per_node: Count = 8
    move_jobs: bool = False
    move_single_replicas: bool = False

    def welcome(self, turn: Turn) -> Welcome | None:
        return partial(self._not_needed_free, GpuNodes(turn.draft)) if self.free_nodes else None

    def run(self, turn: Turn) -> None:
        may_move = partial(self._may_move, turn)
        if self.pending_pods:
            serve_pending_pods(turn, Clearings(turn, may_move, self.max_moves_per_node))
        if self.free_nodes:
            free_whole_nodes(turn, self.free_nodes, may_move, self.max_moves_per_node)

    def _not_needed_free(self, nodes: GpuNodes, resident: Resident) -> Mask | None:
        if not nodes.held_by(resident.pod):
            return None
        free = nodes.wholly_free()
        return ~free if np.count_nonzero(free) <= self.free_nodes else None

    def _may_move(self, turn: Turn, resident: Resident) -> bool:
        if turn.has_given_up_on(resident):
            return False
        reason = self._objection(turn, resident) or turn.objection(resident)
        if reason and resident.gpus:  # the others are seldom in the way
            turn.note(reason, resident)
        return not reason

    def _objection(self, turn: Turn, resident: Resident) -> str | None:
        if not self.covers(resident.pod):
            return "the plugin's namespaces or labelSelector leave it out"
        if not turn.destinations.steers(resident):
            return f"its scheduler, {resident.scheduler}, is not known to call kube-extender"
        if Mark.FORCED in resident.marks:
            return None
        if turn.draft.survey.now < resident.opts_out_until:
            return "it opts out"
        if not self.move_jobs and (resident.pod.job or "Job" in resident.owner_kinds):
            return "it belongs to a job"
        is_single = resident.is_replaced_elsewhere and turn.draft.replicas(resident) < 2
        return "it is a single replica" if is_single and not self.move_single_replicas else None
