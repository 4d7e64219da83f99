"""Takes back a team's guarantee from teams that are above theirs. It returns a plan and changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from extender.model.pod.info import PodInfo
from extender.model.pod.record import SYSTEM_CRITICAL, Pod
from extender.placement import rules
from extender.placement.admission.phase import admit
from extender.placement.cycle import Cycle
from extender.placement.decision import Placement
from extender.placement.engine import Engine
from extender.placement.preemption.safeguards import budgets_forbid, is_spared
from extender.placement.room_search import RoomSearch
from extender.placement.steps import Steps
from extender.placement.teams.borrowed_gpus import BorrowedGpus
from extender.placement.teams.borrowing import Borrowers
from extender.placement.teams.guarantees import within_guarantee
from extender.placement.teams.whole_jobs import Entitlement

RECLAIM_PRIORITY = SYSTEM_CRITICAL - 1  # of a reservation, and above any that a user's pod can have


def entitled_quorum(engine: Engine, members: Sequence[PodInfo]) -> int:
    """How many of a job's members have to start, if its team may reclaim for them. Otherwise 0."""
    if not (teams := engine.teams) or not all(each.may_preempt for each in members):
        return 0
    needed, obstacle, _ = admit(engine, members)
    return needed if not obstacle and Entitlement(engine, teams).covers(members, needed) else 0


def reclaim(
    engine: Engine, members: Sequence[PodInfo], may_evict: Callable[[Pod], bool] = lambda pod: True
) -> Steps[list[Placement]]:
    """Placements with their victims. Empty if the job is not entitled, fits already, or would not fit."""
    if not ((teams := engine.teams) and (quorum := entitled_quorum(engine, members))):
        return []
    cluster, anywhere = engine.cluster, Cycle(engine)  # by every rule: nobody is evicted on a guess
    borrowers = Borrowers(cluster, teams, members[0].pod)
    if not (borrowers.exist() or cluster.assumed.pods.terminating()):
        return []
    may_fit = anywhere.most_that_fit(members) >= quorum
    if may_fit and (yield from anywhere.plan(members, quorum, may_preempt=False)).placements:
        return []
    cycle, uids = Cycle(engine, (*rules.ALL, within_guarantee)), {each.pod.uid for each in members}
    # Whatever their priority: others may have been evicted for them.
    holds = chain(cluster.holds.nominated.values(), cluster.holds.reserved(), cluster.unseen_nominees())
    promised = [pod for pod in holds if pod.uid not in uids]
    doomed = cluster.chosen_victims.for_others(members[0].pod)
    hosts = partial(cycle.hosts, ahead=promised)

    def place_on(member: PodInfo, node: str) -> Placement | None:
        return cycle.place_on(member, node, promised)

    def may_go(pod: Pod) -> bool:
        is_safe = is_spared(engine, pod) or budgets_forbid(cluster, pod) or teams.is_left_to_kueue(pod)
        return pod.terminating or (not is_safe and pod.uid not in doomed and may_evict(pod))

    with cluster.as_if_released():
        for takes_indivisible in (False, True):
            borrowers.takes_indivisible = takes_indivisible
            needs_all = quorum == len(members)
            victims = BorrowedGpus(engine, hosts, promised, may_go, True, needs_all, borrowers, place_on)
            search = RoomSearch(
                cluster, place_on, victims.seats_for, victims.all_on, True, borrowers.can_do_without
            )
            found = yield from search.run(cycle.orders(members), quorum)
            # The nodes that it looked at may all be those of a team that has borrowed too little.
            if not found and victims.stopped_early:
                victims.is_hasty = False
                found = yield from search.run(cycle.orders(members), quorum)
            if any(each.victims for each in found):
                return found
    return []


def against_any_priority(placement: Placement) -> Placement:
    """As its room is to be reserved. A borrower could otherwise take it straight back."""
    pod_info = placement.pod_info
    pod = replace(pod_info.pod, priority=max(pod_info.pod.priority, RECLAIM_PRIORITY))
    return placement._replace(pod_info=replace(pod_info, pod=pod))
