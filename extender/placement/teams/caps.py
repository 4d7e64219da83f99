"""A team never gets more of a GPU model than its `max`."""

from functools import partial

from extender.cluster.arrays import Ints, Mask
from extender.cluster.teams.membership import Quota
from extender.model.errors import excerpt
from extender.model.gpu.parts import gpus_text
from extender.placement.cycle_state import CycleState
from extender.placement.rule import Miss, Refusal, Refusals, Scope, Status, Wakes, rule, when
from extender.placement.teams.charges import wants_gpus
from extender.placement.teams.headroom import cap, exceeded


def cap_reason(quota: Quota) -> str:
    return f"team {quota.team} would pass its cap of {quota.text_of(quota.cap or 0)}"


def _wakes(state: CycleState) -> Wakes:
    """A pod that leaves any node makes room under a cap, and a namespace can change its team."""
    return when(state.teams and wants_gpus(state.pod_info), Wakes.OTHER_NODES | Wakes.CATALOG)


@rule(Scope.OURS, wakes=_wakes)
def team_caps(state: CycleState) -> Refusals:
    """Not resolvable: as with a ResourceQuota, a pod over the cap waits whatever its priority."""
    pod = state.pod_info.pod
    if not (wants_gpus(state.pod_info) and (teams := state.teams)) or teams.is_left_to_kueue(pod):
        return
    if teams.membership.is_in_doubt(pod.namespace):
        absence = state.cluster.catalog.namespace_labels.absence("namespaces")
        reason = f"the pod's team is not known: namespace {excerpt(pod.namespace, 63)} {absence}"
        yield Refusal(reason, Status.NOT_EVALUATED), state.everywhere()
    for quota, left, charged, refused in exceeded(state, teams, cap):
        yield Refusal(cap_reason(quota), detail=partial(_how_far, quota, left, charged)), refused


def _how_far(quota: Quota, left: int, charged: Ints, among: Mask) -> Miss:
    row = int(among.nonzero()[0][charged[among].argmin()])
    needed, most = int(charged[row]), quota.cap or 0
    fact = f"team {quota.team} has {gpus_text(left)} left under its cap of {quota.text_of(most)}"
    fix = "raise the team's max" if needed > most else "wait for its other pods to end, or raise its max"
    return Miss(row, f"{fact}, and the pod takes {gpus_text(needed)}", fix)
