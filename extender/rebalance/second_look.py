"""A plan ages while it is carried out, so each move is checked again just before its eviction."""

from extender.model.incoming import Incoming
from extender.placement import rules
from extender.placement.engine import Engine
from extender.rebalance.census import Census, is_recovering
from extender.rebalance.plan import Batch, Beneficiary, Move


def reason_to_skip(engine: Engine, census: Census, move: Move, batch: Batch) -> str | None:
    now = census.residents.get(move.pod.uid)
    if not now or now.pod.terminating or now.pod.finished != move.pod.finished:
        return "the pod is already going"
    if now.marks != move.resident.marks or now.pod.labels != move.pod.labels:
        return "the pod's labels or annotations have changed"
    if now.ready and now.controller and is_recovering(census.pods_of(now.workload).values()):
        return "its controller's newest pod is not Ready"
    if (
        move.replacement
        and (move.helps_on or now.ready)
        and (lost := _lost_place(engine, move, move.replacement))
    ):
        return lost
    return _beneficiary_problem(engine, batch, batch.beneficiary) if batch.beneficiary else None


def _lost_place(engine: Engine, move: Move, replacement: Incoming) -> str | None:
    nodes = engine.cluster.nodes
    slots = nodes.slots_of([move.to or ""]) if move.helps_on else nodes.all_slots()
    verdict = engine.judge(replacement, slots, move.applied)
    if verdict.passing.any() or not verdict.refusals:
        return None
    return f"its replacement has lost its place ({verdict.refusals[0][0].reason})"


def _beneficiary_problem(engine: Engine, batch: Batch, beneficiary: Beneficiary) -> str | None:
    cluster, pod = engine.cluster, beneficiary.placed
    waiting = cluster.pods.get(pod.uid)
    if not waiting or waiting.node or waiting.terminating:
        return f"{pod.full_name} no longer waits"
    leaving = [each.uid for each in cluster.firm.pods_on(cluster.nodes.slot_of(pod.node)) if each.terminating]
    with cluster.without([*leaving, *(move.pod.uid for move in batch.moves)]):
        refusal = engine.refusal_on(beneficiary.incoming, pod.node, rules.WITHOUT_VOLUMES)
    return f"{pod.full_name} would no longer fit ({refusal.reason})" if refusal else None
