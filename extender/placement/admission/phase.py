"""The checks that come before any node is looked at."""

from collections.abc import Sequence

from extender.cluster.state import Cluster
from extender.model.pod.info import PodInfo
from extender.placement.admission.gangs import quorum, stating_the_size
from extender.placement.admission.outcome import Admission


def admit(cluster: Cluster, members: Sequence[PodInfo]) -> Admission:
    """For a pod, which comes first, and the other members of its gang."""
    if gates := members[0].pod.gates:
        return Admission(obstacle=f"it has scheduling gates: {', '.join(gates)}")
    return quorum(cluster, stating_the_size(members), sum(not each.pod.gates for each in members))
