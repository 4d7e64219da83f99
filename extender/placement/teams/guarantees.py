"""Where a pod would be within its team's guarantee, and so would borrow nothing."""

from extender.cluster.arrays import Mask
from extender.placement.cycle_state import CycleState
from extender.placement.rule import Refusal, Refusals, Scope, rule
from extender.placement.teams.charges import charges
from extender.placement.teams.headroom import exceeded, guarantee, headroom


def guaranteed_on(state: CycleState) -> Mask:
    """Nowhere, for a pod with no GPUs or no team."""
    takes, borrows = ~state.everywhere(), ~state.everywhere()
    if state.pod_info.gpus and (teams := state.teams):
        left = headroom(teams, [state.pod_info.pod], guarantee)
        for quota, charged in charges(state, teams, left).items() if any(left.values()) else ():
            takes |= charged > 0
            borrows |= charged > left[quota]
    return takes & ~borrows


@rule(Scope(0))
def within_guarantee(state: CycleState) -> Refusals:
    """Only for a plan to reclaim."""
    if state.pod_info.gpus and (teams := state.teams):
        for quota, _, _, refused in exceeded(state, teams, guarantee):
            yield Refusal(f"team {quota.team} would pass its guarantee"), refused
