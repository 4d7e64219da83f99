"""Waiting pods as jobs, in the order in which they are served."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from extender.cluster.state import Cluster
from extender.model.dra.needs import cards_shared_by
from extender.model.jobs import JobKey, short_name
from extender.model.pod.info import PodInfo
from extender.placement.admission.gangs import gang_key, queue_order, stating_the_size


@dataclass(eq=False)
class WaitingJob:
    """A single pod, or the waiting members of a gang."""

    members: list[PodInfo]

    @cached_property
    def first(self) -> PodInfo:
        """The member that speaks for all."""
        return stating_the_size(self.members)

    @cached_property
    def owner(self) -> JobKey:
        return owner_of(self.first)

    @cached_property
    def since(self) -> float:
        return min(each.pod.since for each in self.members)

    @cached_property
    def gpus(self) -> int:
        shared = cards_shared_by(each.need for each in self.members)
        return sum(sum(each.gpus.values()) for each in self.members) + shared.total()

    @property
    def is_large(self) -> bool:
        """Whether smaller pods could take each GPU as it comes free, so that it would never start."""
        return self.gpus > 1 or bool(self.gpus and self.first.gang)

    def is_half_started(self, cluster: Cluster) -> bool:
        """A member that is newer than the last start replaces one that ran, so that gang did start whole."""
        return any(not pod.terminating and self.since <= pod.since for pod in cluster.jobs[self.owner].placed)

    def place(self, cluster: Cluster) -> tuple[int, float]:
        rank, since = queue_order(cluster, self.first)
        return rank, min(since, self.since)


def line_of(cluster: Cluster, waiting: Iterable[PodInfo]) -> list[WaitingJob]:
    """Jobs that are tied stay in the order given."""
    members: dict[object, list[PodInfo]] = {}
    for each in waiting:
        cluster.resolver.update(each)
        members.setdefault((not each.pod.gates and gang_key(each)) or each, []).append(each)
    return sorted(map(WaitingJob, members.values()), key=lambda job: job.place(cluster))


def owner_of(pod_info: PodInfo) -> JobKey:
    """Whom room is held for: its gang, or the pod by its UID."""
    return gang_key(pod_info) or (pod_info.pod.namespace, pod_info.pod.uid)


def name_of(cluster: Cluster, owner: JobKey) -> str:
    namespace, job = owner
    return cluster.pods[job].full_name if job in cluster.pods else f"{namespace}/{short_name(job) or job}"
