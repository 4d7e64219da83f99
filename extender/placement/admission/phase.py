"""The checks that come before any node is looked at."""

from collections.abc import Sequence

from extender.model.pod.info import PodInfo
from extender.placement.admission.gangs import quorum, stating_the_size
from extender.placement.admission.outcome import Admission
from extender.placement.engine import Engine
from extender.placement.teams.whole_jobs import over_the_cap


def admit(engine: Engine, members: Sequence[PodInfo]) -> Admission:
    """For a pod, which comes first, and the other members of its gang."""
    if gates := members[0].pod.gates:
        return Admission(obstacle=f"it has scheduling gates: {', '.join(gates)}")
    free = [each for each in members if not each.pod.gates]
    admission = quorum(engine.cluster, stating_the_size(members), len(free))
    if admission.obstacle or admission.needed == 1:  # for one pod, the rule on caps says more
        return admission
    capped = over_the_cap(engine, free, admission.needed)
    return admission._replace(obstacle=capped and f"with the whole pod group, {capped}")
