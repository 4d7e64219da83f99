"""What is left of a team's caps or guarantees, and whether a pod or a whole job fits in that."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from extender.cluster.arrays import Ints, Mask
from extender.cluster.teams.membership import Quota
from extender.cluster.teams.usage import TeamUsage
from extender.model.pod.record import Pod
from extender.placement.cycle_state import CycleState
from extender.placement.teams.charges import charges, most_charged

Limit: TypeAlias = Callable[[Quota], int | None]


def cap(quota: Quota) -> int | None:
    return quota.cap


def guarantee(quota: Quota) -> int:
    return quota.guaranteed


def headroom(teams: TeamUsage, asking: Sequence[Pod], limit: Limit) -> dict[Quota, int]:
    """For pods of one team, and those of its quotas that have such a limit.

    What other pods were promised counts whatever their priority, since others may have been evicted for them.
    """
    limits = {q: most for q in teams.quotas_binding(asking[0]) if (most := limit(q)) is not None}
    if not any(limits.values()):
        return limits
    promised = teams.promised(asking)
    return {quota: max(most - teams.used(quota) - promised[quota], 0) for quota, most in limits.items()}


def exceeded(state: CycleState, teams: TeamUsage, limit: Limit) -> Iterator[tuple[Quota, int, Ints, Mask]]:
    """Each quota whose limit the pod could pass: what is left, what the pod takes, and where that is more."""
    left, most = headroom(teams, [state.pod_info.pod], limit), most_charged(state.pod_info)
    if tight := [quota for quota, room in left.items() if most is None or room < most]:
        for quota, charged in charges(state, teams, tight).items():
            yield quota, left[quota], charged, charged > left[quota]
