"""Which GPU nodes of a draft are wholly free, and how more become so."""

from collections.abc import Callable

import numpy as np

from extender.cluster.arrays import Ints, Mask, zeros
from extender.model.pod.record import Pod
from extender.placement.packing.gpu_room import gpu_resources_of
from extender.rebalance.planning.draft import Draft
from extender.rebalance.planning.turn import Goal, Turn
from extender.rebalance.state.residents import Resident
from extender.rebalance.strategies.covering import cost_of


class GpuNodes:
    def __init__(self, draft: Draft) -> None:
        self._draft, cluster = draft, draft.cluster
        self._resources = gpu_resources_of(cluster.nodes, draft.engine.policy)
        installed = sum(map(cluster.nodes.allocatable_of, self._resources), zeros(cluster.nodes.capacity))
        self.usable: Mask = (installed > 0) & draft.in_scope & ~cluster.nodes.cordoned(draft.every_slot)

    def held_by(self, pod: Pod) -> int:
        return sum(pod.demand.get(resource, 0) for resource in self._resources) if pod.gpu_request else 0

    def held(self) -> Ints:
        """Per slot, by pods that are not terminating."""
        return sum(map(self._draft.lasting, self._resources), zeros(len(self.usable)))

    def wholly_free(self) -> Mask:
        free: Mask = self.usable & (self.held() == 0)
        return free


def free_whole_nodes(turn: Turn, wanted: int, may_move: Callable[[Resident], bool], max_moves: int) -> None:
    """Cheapest first. Room only shrinks meanwhile, so no node is worth a second try."""
    draft, nodes = turn.draft, GpuNodes(turn.draft)
    free, held = nodes.wholly_free(), nodes.held()
    holders = {
        slot: [each for each in draft.residents_on(slot) if nodes.held_by(each.pod)]
        for slot in np.flatnonzero(nodes.usable & ~free & draft.open).tolist()
    }
    for slot, pods in sorted(holders.items(), key=lambda each: cost_of(each[1])):
        if np.count_nonzero(free) >= wanted or len(pods) > max_moves:
            break
        expects_more = sum(nodes.held_by(each.pod) for each in pods) < held[slot]
        if expects_more or not all(map(may_move, pods)):
            continue
        goal = Goal(_progress(free, wanted), nodes.usable & ~free, keeps_preferences=False)
        if reason := turn.allowance.refusal([each.pod for each in pods]):
            turn.note(reason)
        elif isinstance(steps := turn.try_together(pods, goal), list):
            turn.keep(steps)
            free, held = nodes.wholly_free(), nodes.held()
    if np.count_nonzero(free) < wanted:
        turn.note(f"{_progress(free, wanted)}, and no other can be cleared")


def _progress(free: Mask, wanted: int) -> str:
    return f"{np.count_nonzero(free)} of {wanted} GPU node(s) are wholly free"
