"""Waiting gangs, large pods and claims. kube-scheduler never calls us for a pod that fits nowhere."""

import logging
from collections.abc import Callable, Iterable

from extender.kube.kinds import PODS
from extender.model.gpu.shares import SHARE_RESOURCES
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.pod.annotations import NUDGED
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import Pod
from extender.placement.engine import Engine
from extender.placement.queueing.line import WaitingJob, line_of
from extender.placement.steps import Steps
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)


class WaitingPods:
    def __init__(self, engine: Engine, behind: Iterable[str]) -> None:
        self.behind = set(behind)  # the schedulerNames whose kube-scheduler calls us
        self.is_built_in: Callable[[str], bool] = lambda name: False
        self.follows_small_pods = False  # DRA may turn out to serve their one GPU
        self.version = 0  # rises when one comes, goes or asks for something else
        self._engine = engine
        self._cluster = engine.cluster
        self._raw: dict[str, Json] = {}
        self._parsed: dict[str, PodInfo] = {}
        self._policy = engine.policy
        self._asked_about = ""

    def __bool__(self) -> bool:
        return bool(self._raw)

    def is_behind(self, pod: Pod) -> bool:
        """Under `shadow` and `passThrough`, such a scheduler's pods are left alone."""
        return pod.scheduler in self.behind and self._engine.policy.enforcement == "active"

    def is_ours(self, pod: Pod) -> bool:
        """The built-in scheduler places no pod that has claims, so nothing is held or evicted for one."""
        return self.is_behind(pod) or (self.is_built_in(pod.scheduler) and not pod.resource_claims)

    def learn_scheduler_of(self, uid: str) -> None:
        """Only from a real pod, so that a trial with curl cannot make another scheduler's pods ours."""
        if not (pod := self._cluster.pods.get(uid)):
            self._asked_about = uid
        elif pod.scheduler not in self.behind and not self.is_built_in(pod.scheduler):
            self.behind.add(pod.scheduler)
            self.version += 1

    def saw(self, raw: Json) -> None:
        pod = self._cluster.pods[uid := str(PODS.key(raw["metadata"]))]
        if uid == self._asked_about:
            self.learn_scheduler_of(uid)
        is_followed = pod.in_gang or _may_be_large(pod) or (self.follows_small_pods and pod.gpu_request)
        if not (pod.is_waiting and is_followed):
            self.left(uid)
            return
        conformed, known = conform(raw, object_schema.POD, "Pod"), self._raw.get(uid)
        if known is None or _what_it_asks(known) != _what_it_asks(conformed):
            self._raw[uid] = conformed
            self._parsed.pop(uid, None)
            self.version += 1

    def knows_nomination(self, pod: Pod) -> bool:
        return False

    def left(self, uid: str) -> None:
        if self._raw.pop(uid, None):
            self._parsed.pop(uid, None)
            self.version += 1

    def line(self, wanted: Callable[[Pod], object]) -> Steps[list[WaitingJob]]:
        """Without the pods whose bind is under way. A pod is parsed only once somebody wants it."""
        cluster, policy = self._cluster, self._engine.policy
        if policy is not self._policy:
            self._policy, self._parsed = policy, {}
        uids = [uid for uid in self._raw if wanted(cluster.pods[uid])]
        for uid in uids:
            if uid in self._raw and uid not in self._parsed:
                with contained(log, "cannot read a waiting pod", cluster.pods[uid]):
                    self._parsed[uid] = read_pod_info(self._raw[uid], policy)
                yield
            if (pod_info := self._parsed.get(uid)) and pod_info.pod.resource_claims:
                with contained(log, "cannot look up a pod's claims", pod_info.pod):
                    cluster.resolver.update(pod_info)
                yield
        waiting = (self._parsed.get(uid) for uid in uids if uid not in cluster.holds.assumed)
        return line_of(cluster, filter(None, waiting))


def _may_be_large(pod: Pod) -> bool:
    """Which resources are GPUs is for the policy to say, later."""
    several = (n > 1 and "/" in name and name not in SHARE_RESOURCES for name, n in pod.demand.items())
    return bool(pod.resource_claims) or any(several)


def _what_it_asks(raw: Json) -> tuple[object, ...]:
    metadata = raw["metadata"]
    claims = raw.get("status", {}).get("resourceClaimStatuses")
    return raw.get("spec"), claims, metadata.get("labels"), metadata.get("annotations", {}) | {NUDGED: ""}
