"""How many GPU jobs wait and for how long, and what held room costs."""

import math
from collections import Counter
from collections.abc import Iterable

from extender.actions.jobs.surroundings import Surroundings
from extender.kube.kinds import PODS
from extender.model.gpu.vendors import vendor_of
from extender.model.parsing.documents import Json
from extender.model.pod.record import Pod
from extender.placement.queueing.held_shares import idle_held
from extender.telemetry.metrics import JOB_SIZES


class WaitMetrics:
    """A job here is a gang, or any other pod by itself."""

    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._cluster = around.engine.cluster
        self._waiting: dict[str, Pod] = {}
        self._request_of = self._cluster.resolver.gpu_requests()
        self._sampled_at = self._cluster.clock()

    @property
    def waiting(self) -> list[Pod]:
        return list(self._waiting.values())

    def saw(self, raw: Json) -> None:
        pod = self._cluster.pods[uid := str(PODS.key(raw["metadata"]))]
        if pod.is_waiting and (pod.gpu_request or pod.resource_claims or pod.in_gang):
            self._waiting[uid] = pod
        else:
            self._waiting.pop(uid, None)

    def knows_nomination(self, pod: Pod) -> bool:
        return False

    def left(self, uid: str) -> None:
        around, cluster = self._around, self._cluster
        pod, shown = self._waiting.pop(uid, None), cluster.pods.get(uid)
        if not (pod and shown and shown.node and around.is_ready and around.waiting.is_ours(pod)):
            return
        record = cluster.jobs[pod.job if pod.in_gang else None]
        # A gang has started when its last member is bound.
        if math.isfinite(pod.since) and not record.unbound:
            members = {each.uid: each for each in (*record.placed, shown)}
            if size := _size_of(self._gpus(members.values())):
                around.metrics.job_wait.labels(size).observe(max(cluster.wall_clock() - pod.since, 0))

    def sample(self) -> None:
        around, now = self._around, self._cluster.clock()
        self._request_of = self._cluster.resolver.gpu_requests()
        jobs: dict[object, list[Pod]] = {}
        for pod in filter(around.waiting.is_ours, self._waiting.values()) if around.is_ready else ():
            jobs.setdefault(pod.gang_or_self, []).append(pod)
        counts, gpus, oldest = Counter[str](), Counter[str](), dict[str, float]()
        for members in jobs.values():
            if size := _size_of(wanted := self._gpus(members)):
                counts[size] += 1
                gpus[size] += wanted
                oldest[size] = min(oldest.get(size, math.inf), *(each.since for each in members))
        for size in JOB_SIZES.values():
            around.metrics.waiting_jobs.labels(size).set(counts[size])
            around.metrics.waiting_gpus.labels(size).set(gpus[size])
            longest = max(self._cluster.wall_clock() - oldest.get(size, math.inf), 0)
            around.metrics.longest_wait.labels(size).set(longest)
        if around.is_ready:
            around.metrics.held_idle.inc(sum(idle_held(around.engine).values()) * (now - self._sampled_at))
        self._sampled_at = now

    def _gpus(self, pods: Iterable[Pod]) -> int:
        named = self._around.engine.policy.gpu.resources
        requests = filter(None, map(self._request_of, pods))
        return sum(each.size.cards for each in requests if vendor_of(each.resource, named))


def _size_of(gpus: int) -> str | None:
    return next(size for most, size in JOB_SIZES.items() if gpus <= most) if gpus else None
