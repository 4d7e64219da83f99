"""What the verbs work with."""

from dataclasses import dataclass, field

from extender.actions.attempts import Attempts
from extender.actions.binder import Binder
from extender.actions.jobs.job_service import JobService
from extender.actions.leadership import Leadership
from extender.actions.nudger import Nudger
from extender.actions.pacing import VERB_SECONDS, in_slices
from extender.actions.plan_ahead.service import PlanAhead
from extender.actions.preemption.shares import SharePreemptor
from extender.cluster.arrays import Slots
from extender.kube.cache import Cache
from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo
from extender.placement.engine import Engine
from extender.server.bind_replies import BindReplies
from extender.server.request_cache import RequestCache
from extender.telemetry.metrics import Metrics

NAMES_NEED_A_CLUSTER = (
    "kube-extender runs with --no-cluster and cannot look up node names: "
    "set nodeCacheCapable: false in kube-scheduler's config, or serve without --no-cluster"
)


class Unavailable(Exception):
    """A passing fault, for a verb whose reply has no Error field."""


@dataclass
class Service:
    engine: Engine
    cache: Cache
    attempts: Attempts
    leadership: Leadership
    metrics: Metrics
    binder: Binder | None = None  # None under --no-cluster
    nudger: Nudger | None = None
    share_preemptor: SharePreemptor | None = None
    jobs: JobService | None = None  # None under --no-cluster
    plan_ahead: PlanAhead | None = None
    decides: bool = False
    calls: int = 0
    request_cache: RequestCache = field(default_factory=RequestCache)
    bind_replies: BindReplies = field(default_factory=BindReplies)

    @property
    def has_cluster(self) -> bool:
        return self.binder is not None

    @property
    def evicts_for_single_pods(self) -> bool:
        return bool(self.share_preemptor or (self.jobs and self.jobs.claims))

    async def reclaims_for(self, pod_info: PodInfo) -> bool:
        if not self.jobs or self.engine.for_verbs.switched_off:
            return False
        return await in_slices(self.engine.cluster, self.jobs.reclaims_for([pod_info]), VERB_SECONDS / 2)

    def read_pod(self, sent: Json) -> PodInfo:
        pod_info = self.request_cache.read_pod(sent, self.engine.policy)
        self.engine.cluster.resolver.update(pod_info)
        return pod_info

    def slots_of(self, names: list[str]) -> Slots:
        return self.request_cache.slots_of(names, self.engine.cluster.nodes)
