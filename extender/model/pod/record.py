"""The small record that is kept for every pod of the cluster."""

import math
import sys
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from operator import attrgetter
from typing import TypeVar

from extender.model.dra.pod_claims import ClaimEntry, PodClaims, read_claim_entries
from extender.model.gpu.requests import GpuRequest, read_gpu_request, read_insists
from extender.model.gpu.shares import ALLOCATED, SHARE_RESOURCES, Shares, read_shares
from extender.model.jobs import JobKey, controller_of, is_admitted_by_kueue, read_job
from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.parsing.stand_ins import SET_ASIDE
from extender.model.parsing.times import timestamp
from extender.model.pod.demand import Amounts, count_resources, pod_demand
from extender.model.pod.eviction_marks import opts_out_until
from extender.model.pod.footprint import NO_FOOTPRINT, Footprint, read_footprint
from extender.model.selectors import Labels

# Kept among a pod's labels, so that the label index also finds a controller's or a job's pods.
# No real label key has brackets.
CONTROLLER = "(controller)"
JOB = "(job)"
# Kept among its demand in the same way: how many volume claims it mounts.
CLAIMS = "(claims)"
DEFAULT_SCHEDULER = "default-scheduler"
SYSTEM_CRITICAL = 2_000_000_000  # the priority of system-cluster-critical
FINISHED_PHASES = ("Succeeded", "Failed")
# The API server takes any 64-bit number, and a date cannot hold one. This is 68 years.
_MAX_SECONDS = 2**31

_Value = TypeVar("_Value")


@dataclass(slots=True, eq=False)
class Pod:
    """`labels` and `demand` are shared between replicas: never change them in place."""

    uid: str
    namespace: str
    name: str
    resource_version: str
    node: str
    labels: Labels
    demand: Amounts
    priority: int = 0
    terminating: bool = False
    finished: bool = False
    resource_claims: PodClaims | None = None  # DRA's
    footprint: Footprint = NO_FOOTPRINT
    gpu_request: GpuRequest | None = None
    shares: Shares | None = None
    grace_seconds: int = 30
    gates: tuple[str, ...] = ()  # the names of its scheduling gates
    scheduler: str = DEFAULT_SCHEDULER
    in_gang: bool = False
    succeeded: bool = False
    # The rest can change with no effect on any total. Times are by the wall clock, and infinite if unknown.
    since: float = math.inf  # when it started on its node; with no node, when it was created
    deadline_seconds: int = 0  # activeDeadlineSeconds
    opts_out_until: float = 0  # of being evicted
    admitted_by_kueue: bool = False
    nominated_node: str = ""  # before Kubernetes 1.35, a pod keeps it once it is bound
    was_tried: bool = False  # a scheduler has failed to place it
    is_preempted: bool = False

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def job(self) -> JobKey | None:
        return (self.namespace, self.labels[JOB]) if JOB in self.labels else None

    @property
    def gang_or_self(self) -> JobKey:
        """What starts and ends as one: its gang, or else the pod by its UID."""
        return (self.in_gang and self.job) or (self.namespace, self.uid)

    @property
    def claim_entries(self) -> tuple[ClaimEntry, ...]:
        return self.resource_claims.entries if self.resource_claims else ()

    @property
    def workload(self) -> tuple[str, str]:
        """Its namespace and controller, with the ReplicaSets of one Deployment taken as one."""
        controller, revision = self.labels.get(CONTROLLER, ""), self.labels.get("pod-template-hash")
        return self.namespace, controller.removesuffix(f"-{revision}") if revision else controller

    @property
    def is_waiting(self) -> bool:
        """Whether a scheduler would try to place it."""
        return not (self.node or self.gates or self.terminating or self.finished)

    def counts_as(self, other: "Pod") -> bool:
        """Whether swapping one for the other would leave every total and index as it is."""
        return (
            self.node == other.node
            and self.demand == other.demand
            and self.labels == other.labels
            and self.terminating == other.terminating
            and self.footprint == other.footprint
            and self.gpu_request == other.gpu_request
            and self.shares == other.shares
            and self.resource_claims == other.resource_claims
            and self.gates == other.gates
            and self.in_gang == other.in_gang
        )

    def on(self, node: str, shares: Shares | None) -> "Pod":
        """A copy that counts on that node. `dataclasses.replace` takes eight times as long."""
        placed = Pod(*_every_field(self))
        placed.node, placed.shares = node, shares
        return placed

    def replacement(self, of_uid: str) -> "Pod":
        """Stands for the pod that its controller has yet to make."""
        claims = self.resource_claims and self.resource_claims.of_replacement()
        return replace(self, uid=f"replacement of {of_uid}", terminating=False, resource_claims=claims)

    def refresh(self, newer: "Pod") -> None:
        """From a version that counts as this one."""
        self.resource_version, self.since = newer.resource_version, newer.since
        self.deadline_seconds, self.opts_out_until = newer.deadline_seconds, newer.opts_out_until
        self.admitted_by_kueue, self.nominated_node = newer.admitted_by_kueue, newer.nominated_node
        self.was_tried, self.is_preempted = newer.was_tried, newer.is_preempted


_every_field = attrgetter(*(each.name for each in fields(Pod)))


def read_pod(raw: Json) -> Pod:
    metadata, spec, status = raw.get("metadata", {}), raw.get("spec", {}), raw.get("status", {})
    namespace, name = sys.intern(namespace_of(metadata)), metadata.get("name", "")
    labels = list(metadata.get("labels", {}).items())
    limits.POD_LABELS.check(len(labels))
    if controller := controller_of(metadata):
        labels.append((CONTROLLER, controller))
    if job := read_job(metadata, spec):
        labels.append((JOB, job.name))
    footprint, demand = read_footprint(namespace, name, spec), pod_demand(spec, status)
    annotations = metadata.get("annotations", {})
    limits.RUNNING_RESOURCES.check(count_resources(demand))
    if SET_ASIDE in annotations:
        demand[SET_ASIDE] = 1
    if footprint.claims:
        demand[CLAIMS] = len(footprint.claims)
    since = timestamp((spec.get("nodeName") and _started(status)) or metadata.get("creationTimestamp", ""))
    entries, gpu_request = read_claim_entries(spec, status), read_gpu_request(metadata, spec, demand)
    return Pod(
        uid=metadata.get("uid") or stand_in_uid(namespace, name),
        namespace=namespace,
        name=name,
        resource_version=metadata.get("resourceVersion", ""),
        node=sys.intern(spec.get("nodeName", "")),
        labels=shared_items(tuple(labels)),
        demand=shared_items(tuple(demand.items())),
        priority=spec.get("priority", 0),
        terminating="deletionTimestamp" in metadata,
        finished=status.get("phase") in FINISHED_PHASES,
        resource_claims=PodClaims(entries, read_insists(metadata, spec), gpu_request) if entries else None,
        footprint=footprint,
        gpu_request=gpu_request,
        shares=read_shares(annotations, spec, status) if ALLOCATED in annotations else None,
        grace_seconds=min(max(spec.get("terminationGracePeriodSeconds", 30), 0), _MAX_SECONDS),
        gates=tuple(gate.get("name", "") for gate in spec.get("schedulingGates", ())),
        scheduler=sys.intern(scheduler_of(raw)),
        in_gang=bool(job and job.gang),
        succeeded=status.get("phase") == "Succeeded",
        since=since,
        deadline_seconds=min(max(spec.get("activeDeadlineSeconds", 0), 0), _MAX_SECONDS),
        opts_out_until=opts_out_until(annotations, since),
        admitted_by_kueue=is_admitted_by_kueue(metadata),
        nominated_node=status.get("nominatedNodeName", ""),
        was_tried=not spec.get("nodeName") and _has_failed(status),
        is_preempted=any(c.get("reason") == "PreemptionByScheduler" for c in status.get("conditions", ())),
    )


def _has_failed(status: Json) -> bool:
    """A pod that had scheduling gates keeps that reason until it is tried."""
    conditions = status.get("conditions", ())
    return any(c.get("type") == "PodScheduled" and c.get("reason") != "SchedulingGated" for c in conditions)


def _started(status: Json) -> str | None:
    """Until the kubelet has reported, the time of the bind."""
    binds = (
        c.get("lastTransitionTime") for c in status.get("conditions", ()) if c.get("type") == "PodScheduled"
    )
    started: str | None = status.get("startTime") or next(binds, None)
    return started


def namespace_of(metadata: Json) -> str:
    """Hand-written objects may name none."""
    return metadata.get("namespace") or "default"


def belongs_to_its_node(pod: Pod) -> bool:
    """A DaemonSet's pod, or a static one."""
    return pod.labels.get(CONTROLLER, "").startswith(("DaemonSet/", "Node/"))


def scheduler_of(raw: Json) -> str:
    name: str = raw.get("spec", {}).get("schedulerName", DEFAULT_SCHEDULER)
    return name


def real_demand(pod: Pod) -> Amounts:
    """What counts against a node's allocatable resources."""
    return {
        name: n for name, n in pod.demand.items() if n and name[:1] != "(" and name not in SHARE_RESOURCES
    }


def real_labels(pod: Pod) -> Labels:
    return {key: value for key, value in pod.labels.items() if key not in (CONTROLLER, JOB)}


def stand_in_uid(namespace: str, name: str) -> str:
    """Hand-written pods have no UID."""
    return f"{namespace}/{name}"


@lru_cache(maxsize=4096)  # replicas keep one copy between them; this covers the recent workloads
def shared_items(items: tuple[tuple[str, _Value], ...]) -> dict[str, _Value]:
    return {sys.intern(key): value for key, value in items}
