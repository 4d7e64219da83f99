"""GPU pods that go around the extender, pods that no scheduler looks at, and pods on which ours fails."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from extender.cluster.state import Cluster
from extender.inspection.doctor.findings import Finding
from extender.inspection.pending import Pending
from extender.model.gpu.vendors import gpus_in
from extender.model.pod.record import DEFAULT_SCHEDULER, Pod, belongs_to_its_node
from extender.placement.diagnostics import listed
from extender.placement.engine import Engine

_UNTRIED_SECONDS = 120  # a scheduler that runs says something about a pod within seconds
_RETRY_SECONDS = 5  # a pod whose bind lost a race has been tried again by then


def check_pods(engine: Engine, ours: Collection[str], is_live: bool) -> list[Finding]:
    """`ours` are the schedulerNames that apply our rules. A snapshot may not say which pods were tried."""
    findings = [*_bypassing(engine, ours), *(_abandoned(engine, ours) if is_live else ())]
    return findings or [Finding("ok", f"every GPU pod goes to {listed(ours)}")]


def check_errors(cluster: Cluster, pending: Pending, ours: Collection[str]) -> list[Finding]:
    """Only the pods show a call that never arrives, or a bind that admission denies."""
    waiting = (pod for pod in cluster.pods.values() if pod.is_waiting and pod.scheduler in ours)
    if not (failed := sorted(filter(pending.error_of, waiting), key=lambda pod: pod.since)):
        return []
    names, oldest = listed([pod.full_name for pod in failed]), failed[0]
    text = f"the last try of {len(failed)} pod(s) ended in an error: {names}. {pending.error_of(oldest)}"
    mend = (
        "for a failed call, check the Service, NetworkPolicies and certificates; "
        "for a bind, whatever admits pods/binding"
    )
    is_new = 0 <= cluster.wall_clock() - oldest.since < _RETRY_SECONDS
    return [Finding("warning" if is_new else "fault", text, mend)]


def _bypassing(engine: Engine, ours: Collection[str]) -> Iterator[Finding]:
    cluster, by_scheduler = engine.cluster, defaultdict[str, list[str]](list)
    for pod in cluster.pods.values():
        if pod.scheduler not in ours and not (pod.terminating or belongs_to_its_node(pod)):
            resolved = cluster.resolver.waiting(pod) if pod.resource_claims and not pod.node else pod
            if gpus_in(resolved.demand, engine.policy.gpu.resources):
                by_scheduler[pod.scheduler].append(pod.full_name)
    for scheduler, names in sorted(by_scheduler.items()):
        text = f"{len(names)} GPU pod(s) bypass the extender, through {scheduler}: {listed(sorted(names))}"
        mend = "unless that is meant, set schedulerName or have the webhook cover their successors"
        yield Finding("warning", text, mend)


def _abandoned(engine: Engine, ours: Collection[str]) -> Iterator[Finding]:
    """Kubernetes keeps no list of schedulers, so one exists only as far as pods show its work."""
    pods, now = engine.cluster.pods.values(), engine.cluster.wall_clock()
    at_work = {DEFAULT_SCHEDULER, *(pod.scheduler for pod in pods if pod.node or pod.was_tried)}
    untried = defaultdict[str, list[Pod]](list)
    for pod in pods:
        if pod.is_waiting and not pod.was_tried and pod.scheduler not in (*ours, DEFAULT_SCHEDULER):
            untried[pod.scheduler].append(pod)
    for scheduler, waiting in sorted(untried.items()):
        names = listed(sorted(pod.full_name for pod in waiting))
        text = f"{len(waiting)} pod(s) wait for the scheduler {scheduler}"
        mend = f"start it, or create them again with schedulerName {next(iter(ours))}"
        if scheduler not in at_work:
            yield Finding("fault", f"{text}, which does not seem to exist: {names}", mend)
        elif now - min(pod.since for pod in waiting) > _UNTRIED_SECONDS:
            yield Finding("warning", f"{text}, which has not tried them and may be gone: {names}", mend)
