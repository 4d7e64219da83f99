"""GPU pods that go around the extender, and pods that no scheduler looks at."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from extender.inspection.doctor.findings import Finding
from extender.model.gpu.vendors import gpus_in
from extender.model.pod.record import DEFAULT_SCHEDULER, Pod, belongs_to_its_node
from extender.placement.diagnostics import listed
from extender.placement.engine import Engine

_UNTRIED_SECONDS = 120  # a scheduler that runs says something about a pod within seconds


def check_pods(engine: Engine, ours: Collection[str], is_live: bool) -> list[Finding]:
    """`ours` are the schedulerNames that apply our rules. A snapshot may not say which pods were tried."""
    findings = [*_bypassing(engine, ours), *(_abandoned(engine, ours) if is_live else ())]
    return findings or [Finding("ok", f"every GPU pod goes to {listed(ours)}")]


def _bypassing(engine: Engine, ours: Collection[str]) -> Iterator[Finding]:
    cluster, by_scheduler = engine.cluster, defaultdict[str, list[str]](list)
    for pod in cluster.pods.values():
        if pod.scheduler not in ours and not (pod.terminating or belongs_to_its_node(pod)):
            resolved = cluster.resolver.waiting(pod) if pod.resource_claims and not pod.node else pod
            if gpus_in(resolved.demand, engine.policy.gpu.resources):
                by_scheduler[pod.scheduler].append(pod.full_name)
    for scheduler, names in sorted(by_scheduler.items()):
        text = f"{len(names)} GPU pod(s) bypass the extender, through {scheduler}: {listed(sorted(names))}"
        mend = "set their schedulerName or turn on the chart's webhook; either applies to new pods only"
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
