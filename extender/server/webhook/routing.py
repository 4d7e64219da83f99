"""Which new pods are sent to our scheduler."""

from itertools import chain, islice
from typing import NamedTuple

from extender.cluster.nodes import NodeTable
from extender.model.gpu.vendors import gpus_in
from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import DEFAULT_SCHEDULER
from extender.placement.engine import Engine
from extender.placement.filters.node_match import matches_required_affinity, untolerated_count

OPT_OUT = "kube-extender.io/webhook", "ignore"  # a label, on a pod or a namespace
_MEMBERS_READ = 64  # of a job, to tell whether it is ours


class Route(NamedTuple):
    scheduler: str
    places_claims: bool = True  # the built-in scheduler does not

    def takes(self, engine: Engine, raw: Json) -> bool:
        """The chart also leaves out the release's own pods, and the namespaces that were not chosen."""
        pod_info = read_pod_info(raw, engine.policy)
        pod = pod_info.pod
        is_not_ours_to_take = (
            pod.node
            or pod.scheduler not in (DEFAULT_SCHEDULER, "")
            or pod.namespace == "kube-system"
            or OPT_OUT in pod.labels.items()
            or pod_info.in_native_group  # its members must share a scheduler that has the feature on
            or (pod.resource_claims and not self.places_claims)
        )
        if is_not_ours_to_take or _belongs_outside_the_pool(engine.cluster.nodes, pod_info):
            return False
        # A launcher is often made before the workers, so any gang is taken to have GPUs.
        return pod.in_gang or _asks_for_gpus(engine, pod_info) or self._has_gpu_fellows(engine, pod_info)

    def _has_gpu_fellows(self, engine: Engine, pod_info: PodInfo) -> bool:
        """For a member that does not state the gang's size, although the others do."""
        job, extra = engine.cluster.jobs[pod_info.pod.job], engine.policy.gpu.resources
        members = chain(islice(job.unbound, _MEMBERS_READ), islice(job.placed, _MEMBERS_READ))
        ours = (each for each in members if each.in_gang and each.scheduler == self.scheduler)
        return any(each.resource_claims or gpus_in(each.demand, extra) for each in ours)


def _belongs_outside_the_pool(nodes: NodeTable, pod_info: PodInfo) -> bool:
    """Whether only other nodes suit it, so that it would wait for ever. A pool may be scaled to zero."""
    if not nodes.pool:
        return False
    slots = nodes.present.nonzero()[0]
    suits = untolerated_count(nodes, pod_info, ("NoSchedule",), slots) == 0
    suits &= matches_required_affinity(nodes, pod_info, slots)
    for resource in pod_info.gpus:
        suits &= nodes.allocatable_of(resource)[slots] > 0
    return bool(suits.any() and not nodes.in_pool[slots[suits]].any())


def _asks_for_gpus(engine: Engine, pod_info: PodInfo) -> bool:
    """A claim that cannot be looked up yet may be for a GPU, since its template is often applied last."""
    engine.cluster.resolver.update(pod_info)
    need = pod_info.need
    # A pool that is scaled to zero publishes no device, so the class's name is all that there is to go by.
    names_gpus = any(each.device_class.startswith(("gpu.", "mig.")) for each in need.requests)
    return bool(pod_info.gpus or pod_info.share_request or need.missing or need.unknown or names_gpus)
