"""A plan ages while it is carried out, so each move is checked again just before its eviction."""

from extender.model.pod.info import PodInfo
from extender.placement import rules
from extender.placement.admission.phase import admit
from extender.placement.engine import Engine
from extender.placement.filters.held_room import would_delay
from extender.rebalance.planning.plan import Batch, Move
from extender.rebalance.state.cautions import risk_to_availability
from extender.rebalance.state.census import Census, is_recovering, unreplaced_controllers


def reason_to_skip(engine: Engine, census: Census, move: Move, batch: Batch) -> str | None:
    problem = _pod_problem(census, move) or _controller_problem(engine, census, move)
    if not problem and move.replacement and (move.helps_on or move.resident.ready):
        problem = _lost_place(engine, move, move.replacement)
    if not problem and batch.beneficiaries:
        problem = _beneficiary_problem(engine, batch)
    return problem


def _pod_problem(census: Census, move: Move) -> str | None:
    now = census.residents.get(move.pod.uid)
    if not now or now.pod.terminating or now.pod.finished != move.pod.finished:
        return "the pod is already going"
    opts_out_longer = now.opts_out_until > move.resident.opts_out_until
    if opts_out_longer or now.marks != move.resident.marks or now.pod.labels != move.pod.labels:
        return "the pod's labels or annotations have changed"
    # For a pod that was not Ready, the planner may have checked neither a destination nor its budget.
    return "the pod has become Ready" if now.ready and not move.resident.ready else None


def _controller_problem(engine: Engine, census: Census, move: Move) -> str | None:
    now = census.residents[move.pod.uid]
    unreplaced = unreplaced_controllers(census.remembered_moves(), engine.cluster.wall_clock())
    return risk_to_availability(now, unreplaced, lambda owner: is_recovering(census.pods_of(owner).values()))


def _lost_place(engine: Engine, move: Move, replacement: PodInfo) -> str | None:
    nodes = engine.cluster.nodes
    slots = nodes.slots_of([move.to or ""]) if move.helps_on else nodes.all_slots()
    verdict = engine.filter(replacement, slots, move.applied)
    if verdict.passing.any():
        held = engine.cluster.holds.held()
        # The rules let a replacement into held room if it has a higher priority, or another scheduler.
        if move.helps_on and held and would_delay(engine.state(replacement, slots), held).all():
            return "its replacement has lost its place (the room is now held for a waiting job)"
        return None
    reason = verdict.refusals[0][0].reason if verdict.refusals else "there is no node"
    return f"its replacement has lost its place ({reason})"


def has_no_place(engine: Engine, move: Move) -> bool:
    slots = engine.cluster.nodes.all_slots()
    return bool(move.replacement and not engine.filter(move.replacement, slots, move.applied).passing.any())


def _beneficiary_problem(engine: Engine, batch: Batch) -> str | None:
    cluster, gone = engine.cluster, [move.pod.uid for move in batch.moves]
    for _, pod in batch.beneficiaries:
        waiting = cluster.pods.get(pod.uid)
        if not (waiting and waiting.is_waiting):
            return f"{pod.full_name} no longer waits"
        neighbours = cluster.assumed.pods_on(cluster.nodes.slot_of(pod.node))
        gone += [each.uid for each in neighbours if each.terminating]
    if admit(engine, [each.pod_info for each in batch.beneficiaries]).obstacle:
        return "the gang would no longer start with the members that the moves make room for"
    with cluster.what_if(without=gone) as what_if:
        for pod_info, pod in batch.beneficiaries:
            if refusal := engine.refusal_on(pod_info, pod.node, rules.WITHOUT_VOLUMES):
                return f"{pod.full_name} would no longer fit ({refusal.reason})"
            what_if.add(pod)
    return None
