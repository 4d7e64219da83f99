"""Why a pod waits, or where it would go and why there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from extender.cluster.arrays import Mask, Slots
from extender.cluster.nodes import NodeTable
from extender.model.gpu.parts import gpus_text
from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.rationale import Rationale, read_rationale
from extender.model.pod.record import read_pod
from extender.model.workloads.pods import new_pod
from extender.placement import rules
from extender.placement.admission.phase import admit
from extender.placement.cycle import Cycle
from extender.placement.cycle_state import CycleState
from extender.placement.decision import Decision
from extender.placement.devices.claim_fit import lacks_devices
from extender.placement.diagnostics import listed
from extender.placement.engine import Engine
from extender.placement.filters.unevaluated import evaluated
from extender.placement.queueing.status import JobStatus
from extender.placement.rule import Refusal
from extender.placement.scoring import scores
from extender.placement.steps import complete
from extender.placement.survey.card_counts import count_cards
from extender.placement.teams.preview import by_reclaiming
from extender.placement.teams.reclaim import entitled_quorum
from extender.placement.teams.whole_jobs import JobCharges


@dataclass
class Obstacle:
    reason: str
    curable: bool
    node: str
    detail: str | None
    fix: str | None


@dataclass
class Group(Obstacle):
    """The nodes with one refusal. `node` is the one that came nearest."""

    nodes: list[str]


@dataclass
class ScorePart:
    name: str
    weight: float
    points: float


@dataclass
class Ranked:
    node: str
    total: float
    parts: list[ScorePart]


@dataclass
class Explanation:
    pod: str
    nodes: int
    fitting: int = 0
    node: str | None = None  # where it would go now
    victims: list[str] = field(default_factory=list)
    reclaims: bool = False  # the victims are borrowers, whatever their priority
    bound_to: str | None = None
    decision: Rationale | None = None  # as recorded when it was bound
    replicas: int = 1
    replicas_fitting: int = 0
    replica_nodes: list[str] = field(default_factory=list)
    blocked: str | None = None  # by something other than the nodes
    job: JobStatus | None = None  # for a waiting gang or large pod
    refusals: list[Group] = field(default_factory=list)
    nearest_miss: list[Obstacle] = field(default_factory=list)
    best: list[Ranked] = field(default_factory=list)
    not_evaluated: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def explain(engine: Engine, members: Sequence[PodInfo], best: int) -> Explanation:
    """Of a workload's or a gang's pods, the first that does not fit beside the others; else the first."""
    cluster, subject = engine.cluster, members[0]
    # A scheduler must refuse what it cannot evaluate. An explanation names that, and checks the rest.
    cycle = Cycle(engine, tuple(map(evaluated, rules.ALL)))
    needed, blocked, _ = admit(engine, members)
    members = [each for each in members if each is subject or not each.pod.gates]
    plan = by_reclaiming(engine, members) or complete(cycle.plan(members, min(needed, len(members)), True))
    placements = [] if blocked else plan.placements
    earlier = placements if plan.refused else []
    if earlier:
        subject = plan.refused[0][0]
    slots = cluster.nodes.all_slots()
    found = Explanation(subject.pod.full_name, len(slots), replicas=len(members), blocked=blocked)
    found.replicas_fitting = len(placements)
    found.replica_nodes = list(dict.fromkeys(each.node for each in placements))
    if own := next((each for each in placements if each.pod_info is subject), None):
        found.node, found.victims = own.node, [victim.full_name for victim in own.victims]
        found.reclaims = plan.reclaims
    ahead = cluster.holds.nominated_against(subject.pod)
    gone = [victim.uid for each in earlier for victim in each.victims]
    with cluster.what_if(without=gone, beside=[each.pod for each in earlier]):
        verdict = cycle.filter(subject, ahead, slots)
        found.best = _ranked(engine, subject, slots[verdict.passing])[:best]
        with cluster.what_if(beside=ahead):
            _add_refusals(found, engine.state(subject), verdict)
    if found.fitting and not found.node and not blocked:
        found.blocked = plan.refused[0][1]
        found.nearest_miss = _next_members_miss(engine, cycle, members)
    found.notes += _team_notes(engine, subject, members, plan)
    if (
        found.victims
        and found.node
        and not plan.reclaims
        and lacks_devices(engine.state(subject, cluster.nodes.slots_of([found.node])))[0]
    ):
        found.notes.append("kube-scheduler does not preempt for devices; serve --evict-for claims does")
    if ahead:
        found.notes.append(f"room is kept for {len(ahead)} nominated pod(s) of equal or higher priority")
    found.notes += _absent_domains(cluster.nodes, subject)
    if not found.fitting and (outside := int(cluster.nodes.present.sum()) - len(slots)):
        found.notes.append(f"{outside:,} node(s) are outside the release's nodePool, so it cannot go there")
    if found.fitting and not found.best:
        found.notes.append("the extender gives this pod no scores, so kube-scheduler chooses alone")
    if engine.policy.enforcement != "active":
        found.notes.append(f"enforcement is {engine.policy.enforcement}, so only the stock rules take effect")
    return found


def explain_placed(engine: Engine, raw: Json, best: int) -> Explanation:
    """For a pod that has its node: why it went there, and what would happen if it were placed again."""
    spec = raw.get("spec", {})
    again = read_pod_info(new_pod(raw | {"spec": spec | {"nodeName": ""}}), engine.policy)
    with engine.cluster.what_if(without=[read_pod(raw).uid]):
        found = explain(engine, [again], best)
    found.bound_to = spec.get("nodeName")
    found.decision = read_rationale(raw["metadata"].get("annotations", {}), found.bound_to or "")
    return found


def headline(found: Explanation) -> str:
    fits = f"{found.pod} fits {found.fitting:,} of {found.nodes:,} nodes"
    if found.not_evaluated:
        fits += " by the rules that were evaluated"
    if found.blocked:
        return f"{fits}, but is held back: {found.blocked}"
    if found.victims:
        verb = "reclaim from" if found.reclaims else "preempt"
        return f"{fits}, and would {verb} {listed(found.victims)} on {found.node}."
    return f"{fits}, and would go to {found.node}." if found.node else f"{fits}."


def _next_members_miss(engine: Engine, cycle: Cycle, members: Sequence[PodInfo]) -> list[Obstacle]:
    """For a gang of which too few fit: what stops the first of the others."""
    part = complete(cycle.plan(members, 1, False))
    if not (part.placements and part.refused):
        return []
    subject = part.refused[0][0]
    ahead = engine.cluster.holds.nominated_against(subject.pod)
    with engine.cluster.what_if(beside=[*ahead, *(each.pod for each in part.placements)]):
        return _nearest_miss(state := engine.state(subject), _every_refusal(state))


def _team_notes(
    engine: Engine, pod_info: PodInfo, members: Sequence[PodInfo], plan: Decision
) -> Iterator[str]:
    if not (pod_info.gpus and (teams := engine.teams)):
        return
    if not (team := teams.team_of(pod_info.pod)):
        yield "its namespace is in no team, so it has no guarantee and no cap"
    elif teams.is_left_to_kueue(pod_info.pod):
        yield f"Kueue has admitted it, so it counts for team {team}, but the team's limits do not apply"
    for quota in JobCharges(engine, teams).of(pod_info):
        cap = "no cap" if quota.cap is None else f"a cap of {gpus_text(quota.cap)}"
        has = f"team {team} has {quota.text_of(teams.used(quota))}"
        yield f"{has}, with {gpus_text(quota.guaranteed)} guaranteed and {cap}"
    if plan.reclaims:
        yield "the victims' teams are above their guarantees; only --evict-for teams evicts them"
    elif not plan.placements and entitled_quorum(engine, members):
        yield (
            "it is within its team's guarantee, but no room can be reclaimed: the pods in its way are "
            "guaranteed too, in no team, or spared by a disruption budget, an opt-out or minRunTime"
        )


def _absent_domains(nodes: NodeTable, pod_info: PodInfo) -> Iterator[str]:
    """Not an error, since a pool may be scaled to zero, but more often a misspelling."""
    for each in pod_info.spread_rules:
        key, ratio = each.rule.topology_key, each.rule.ratio or {}
        present = {node.labels[key] for node in nodes if key in node.labels}
        if absent := [value for value, weight in ratio.items() if weight and value not in present]:
            others = f"nodes have {listed(sorted(present))}" if present else "no node has that label"
            yield f"the spread ratio names {listed(absent)}, which no node has as its {key}; {others}"


def _add_refusals(found: Explanation, state: CycleState, verdict: rules.Verdict) -> None:
    names = state.cluster.nodes.names
    found.fitting = int(np.count_nonzero(verdict.passing))
    for refusal, refused in verdict.refusals:
        if refused.any():
            nodes = sorted(names[slot] for slot in state.slots[refused])
            found.refusals.append(Group(**vars(_obstacle(state, refusal, refused)), nodes=nodes))
    found.refusals.sort(key=lambda group: -len(group.nodes))
    every = _every_refusal(state)
    found.not_evaluated = [refusal.brief or refusal.reason for refusal, _ in every if refusal.unevaluated]
    if not found.fitting:
        found.nearest_miss = _nearest_miss(state, every)


def _every_refusal(state: CycleState) -> list[tuple[Refusal, Mask]]:
    return [each for rule in rules.ALL for each in rule(state) if each[1].any()]


def _nearest_miss(state: CycleState, every: list[tuple[Refusal, Mask]]) -> list[Obstacle]:
    """Every obstacle on the node with the fewest. An unresolvable one outweighs all resolvable ones."""
    every = sorted((each for each in every if not each[0].unevaluated), key=lambda each: each[0].resolvable)
    if not every:
        return []
    distinct: dict[tuple[str, bool], Mask] = {}  # several rules can give one refusal
    for refusal, refused in every:
        key = refusal.reason, refusal.resolvable
        distinct[key] = refused | distinct.get(key, False)
    weights = {True: 1, False: len(every)}
    cost = np.sum([refused * weights[resolvable] for (_, resolvable), refused in distinct.items()], axis=0)
    eligible = (cost > 0) & _largest_if_all_are_too_small(state)
    eligible = eligible if eligible.any() else cost > 0
    closest = eligible & (cost == cost[eligible].min())
    refusal, refused = next(each for each in every if (each[1] & closest).any())
    among = refused & closest
    only = np.arange(len(cost)) == (refusal.detail(among).row if refusal.detail else among.argmax())
    obstacles: list[Obstacle] = []
    for refusal, refused in every:
        if (refused & only).any():
            new = _obstacle(state, refusal, only)
            # Two rules can state one fact, and a node that is too small is also too full.
            is_same_fact = new.detail and any(new.detail == old.detail for old in obstacles)
            if not is_same_fact and all(new.reason != old.reason for old in obstacles):
                obstacles.append(new)
    return obstacles


def _largest_if_all_are_too_small(state: CycleState) -> Mask:
    """Then the fix says how many cards the pod could ask for."""
    for resource, wanted in state.pod_info.gpus.items():
        if (cards := count_cards(state, resource).installed).max() < wanted:
            largest: Mask = cards == cards.max()
            return largest
    return state.everywhere()


def _obstacle(state: CycleState, refusal: Refusal, among: Mask) -> Obstacle:
    row, fact, fix = refusal.detail(among) if refusal.detail else (int(among.argmax()), None, None)
    node = state.cluster.nodes.names[state.slots[row]]
    return Obstacle(refusal.reason, refusal.resolvable, node, fact, fix)


def _ranked(engine: Engine, pod_info: PodInfo, slots: Slots) -> list[Ranked]:
    if not (parts := engine.score_parts(pod_info, slots)):
        return []
    totals = scores.total(parts, len(slots))
    return [
        Ranked(
            engine.cluster.nodes.names[slots[row]],
            float(totals[row]),
            [ScorePart(part.name, part.weight, round(float(part.points[row]), 3)) for part in parts],
        )
        for row in np.argsort(-totals, kind="stable")
    ]
