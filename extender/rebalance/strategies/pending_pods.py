"""Which Pending GPU pods and gangs get nodes cleared for them, and in what order."""

from collections.abc import Hashable, Iterator

from extender.model.pod.footprint import NO_FOOTPRINT
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement.admission.phase import admit
from extender.placement.filters.unevaluated import not_evaluated
from extender.placement.queueing.line import line_of, name_of, owner_of
from extender.placement.seats import in_placing_order
from extender.rebalance.planning.draft import Draft
from extender.rebalance.planning.turn import Turn
from extender.rebalance.state.residents import Resident
from extender.rebalance.strategies.clearing import Clearings
from extender.rebalance.strategies.seating import Member, Seating

# A pod that the totals already rule out does not count, or a long queue of such pods would starve the rest.
MAX_SEARCHES = 100


def serve_pending_pods(turn: Turn, clearings: Clearings) -> None:
    finder, wants_gpus = _RoomFinder(turn, clearings), False
    for members, needed, obstacle in _jobs_in_line(turn):
        if not any(each.pod_info.gpus for each in members):
            continue  # a device of another kind, or a gang with none
        wants_gpus = True
        waits = (_reason_to_wait(turn, *each) for each in members)
        if reason := next(filter(None, waits), obstacle) or finder.serve(members, needed):
            for each in members:
                turn.note(reason, each.resident)
    finder.finish()
    if not wants_gpus:
        turn.note("no GPU pod is Pending")


def _jobs_in_line(turn: Turn) -> Iterator[tuple[list[Member], int, str | None]]:
    """The members of each, how many of them must fit at once, and why it may not start."""
    cluster = turn.draft.cluster
    waiting = (
        each for each in turn.draft.waiting() if each.gpus or each.pod.in_gang or each.pod.resource_claims
    )
    residents = {turn.destinations.replacement(each): each for each in waiting}
    for job in line_of(cluster, residents):
        members = [Member(residents[each], each) for each in in_placing_order(job.members)]
        needed, obstacle, _ = admit(turn.draft.engine, job.members)
        # The draft counts a nominee as placed, so a gang that has one needs more than it seems to.
        if obstacle or needed > 1 or any(each.resident.nominated_node for each in members):
            yield members, needed, obstacle
        else:  # none of them has to wait for another
            yield from (([each], 1, None) for each in members)


def _likeness(draft: Draft, resident: Resident, pod_info: PodInfo) -> Hashable:
    """Equal for pods that fare alike. A Job's pods differ in their labels, which seldom matter."""
    pod, holds = resident.pod, draft.cluster.holds
    owner = owner_of(pod_info)
    if holds.nodes_reserved_for(pod.uid) or any(each.owner == owner for each in holds.held().values()):
        return pod.uid
    counts_pods = pod_info.constraints or pod_info.spread_rules or pod.footprint is not NO_FOOTPRINT
    if counts_pods or draft.engine.policy.plugins or any(draft.cluster.assumed.terms.selecting(pod.labels)):
        return resident.template, *(each.is_hard_at(draft.survey.now) for each in pod_info.spread_rules)
    return (
        (resident.scheduler, pod.priority, *pod.demand.items(), pod_info.share_request, pod_info.need),
        (pod_info.node_selector, pod_info.required_terms, pod_info.tolerations, pod_info.required_features),
        (pod_info.annotations, pod_info.bad_annotation, pod_info.unevaluated, pod_info.gang),
    )


def _reason_to_wait(turn: Turn, resident: Resident, pod_info: PodInfo) -> str | None:
    if resident.nominated_node:
        return "its scheduler is already preempting for it"
    if pod_info.unevaluated:
        return not_evaluated(pod_info.unevaluated).reason
    if pod_info.need.missing or pod_info.need.unknown:
        return pod_info.need.missing or f"kube-extender does not evaluate its {pod_info.need.unknown[0]}"
    if resident.pod.uid in turn.cautions.helped_in_vain:
        return "a node was recently cleared for it in vain"
    if pod_info.gang and not turn.draft.engine.policy.gangs.enabled:
        return "it belongs to a gang, and gangs.enabled is false"
    return None


class _RoomFinder:
    def __init__(self, turn: Turn, clearings: Clearings) -> None:
        self._turn = turn
        self._draft = turn.draft
        self._clearings = clearings
        self._searches = 0
        self._fitting: list[Pod] = []  # those that need no move, as placed
        self._in_vain: dict[Hashable, str | None] = {}

    def serve(self, members: list[Member], needed: int) -> str | None:
        """Why they stay Pending, if they do."""
        if len(members) > 1:
            return self._search(members, needed)
        likeness = _likeness(self._draft, *members[0])
        self._in_vain[likeness] = self._in_vain.get(likeness) or self._search(members, needed)
        return self._in_vain[likeness]

    def finish(self) -> None:
        """A pod that fits may stay Pending for reasons that we cannot see.

        So its room is withheld but does not count as load, or every round would move pods because of it.
        """
        for placed in self._fitting:
            self._draft.unseat(placed)
            self._draft.withhold(placed)

    def _search(self, members: list[Member], needed: int) -> str | None:
        if self._searches >= MAX_SEARCHES:
            return f"only {MAX_SEARCHES} Pending pods are searched for in a round"
        first, is_gang = members[0].pod_info, needed > 1
        name = f"the gang {name_of(self._draft.cluster, owner_of(first))}" if is_gang else first.pod.full_name
        whom = f"the {needed} pods that its gang needs at once" if is_gang else "it"
        seating = Seating(self._turn, self._clearings, members, needed)
        if sum(bool(seating.hosts(each).any()) or each.may_follow(needed) for each in members) < needed:
            return f"{'a member of its gang' if is_gang else 'it'} would not fit even an empty node"
        if self._lacks_gpus(members, needed):
            return f"the cluster has too few idle GPUs for {whom}"
        tried = self._clearings.nodes_tried
        is_seated = seating.seat_all(name)
        self._searches += seating.has_filtered or self._clearings.nodes_tried > tried
        if not is_seated:
            return f"no allowed moves make room for {whom}"
        if seating.steps:
            self._turn.keep(seating.steps, seating.beneficiaries)
            return None
        self._fitting += [each.placed for each in seating.beneficiaries]
        for each in members:
            self._turn.note(f"{'its gang' if is_gang else 'it'} fits without any move", each.resident)
        return None

    def _lacks_gpus(self, members: list[Member], needed: int) -> bool:
        return any(
            self._clearings.idle(name)[self._draft.ready].clip(0).sum()
            < sum(sorted(each.pod_info.gpus.get(name, 0) for each in members)[:needed])
            for name in {name for each in members for name in each.pod_info.gpus}
        )
