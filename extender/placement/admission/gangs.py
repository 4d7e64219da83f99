"""Which pods must be placed together, and in what order waiting pods are tried."""

import math
from collections.abc import Iterable

from extender.cluster.state import Cluster
from extender.model.jobs import Gang, JobKey
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement.admission.outcome import Admission

# Long enough for a controller that creates its workers at once to have done so.
LEADER_WAITS_SECONDS = 10.0


def gang_key(pod_info: PodInfo) -> JobKey | None:
    return pod_info.pod.job if pod_info.gang else None


def stating_the_size(members: Iterable[PodInfo]) -> PodInfo:
    """Members may state different sizes by mistake. The largest counts, so that none starts in part."""
    return max(members, key=lambda each: each.gang.size if each.gang else 0)


def quorum(cluster: Cluster, pod_info: PodInfo, waiting: int) -> Admission:
    if not (gang := pod_info.gang):
        return Admission()
    if (size := gang_size(cluster, gang, pod_info.pod.namespace)) is None:
        groups = cluster.catalog.gang_sizes[gang.api_group]
        absent = groups.absence("PodGroups") if groups.stale else "not found"
        return Admission(1, f'PodGroup "{gang.name}" of {gang.api_group} {absent}')
    needed = max(size - started(cluster, pod_info.pod, size), 1)
    if waiting >= needed:
        return Admission(needed)
    too_few = f'waiting until pod group "{gang.name}" has {size} pods; it has {size - needed + waiting}'
    if gang.may_go_first and waiting == 1:
        # A pod from a file has no creation time, so it is taken to have waited long enough.
        goes_at = pod_info.pod.since + LEADER_WAITS_SECONDS if math.isfinite(pod_info.pod.since) else 0
        return Admission() if goes_at <= cluster.wall_clock() else Admission(needed, too_few, goes_at)
    return Admission(needed, too_few)


def job_size(cluster: Cluster, pod_info: PodInfo) -> int:
    """0 if it is not known."""
    stated = pod_info.gang and gang_size(cluster, pod_info.gang, pod_info.pod.namespace)
    return pod_info.annotations.job_size or stated or 0


def started(cluster: Cluster, member: Pod, size: int) -> int:
    """How many of its gang are placed or have succeeded."""
    record = cluster.jobs[member.job]
    return record.running + record.done_beside(member, size)


def queue_order(cluster: Cluster, pod_info: PodInfo) -> tuple[int, float]:
    """Priority, then age. Of equals, the rest of a partly placed gang goes first: its members sit idle."""
    placed = (each for each in cluster.jobs[gang_key(pod_info)].placed if not each.terminating)
    # Not those that a plan for this very gang is trying out.
    partly_placed = any(
        cluster.pods.get(each.uid) is each or each.uid in cluster.holds.assumed for each in placed
    )
    return -pod_info.pod.priority, 0.0 if partly_placed else pod_info.pod.since


def gang_size(cluster: Cluster, gang: Gang, namespace: str) -> int | None:
    if not gang.api_group:
        return gang.size
    return cluster.catalog.gang_sizes[gang.api_group].get(gang.name, namespace)
