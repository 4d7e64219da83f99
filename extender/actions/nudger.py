"""Makes kube-scheduler retry a pod that we refused. It cannot see that our answer has changed."""

import asyncio
import logging
import math
import time
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime

from extender.actions.leadership import Leadership
from extender.actions.pacing import rest_after
from extender.kube.api import Api, ApiError, NoAnswer, TooManyRequests
from extender.kube.kinds import PODS
from extender.model.pod.annotations import NUDGED
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.model.policy import Policy
from extender.placement import rules
from extender.placement.engine import Engine
from extender.telemetry.logs import contained
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

MAX_WAITING = 10_000
# Ten of kube-scheduler's default samples cover the largest cluster. After that, slow down.
QUICK_NUDGES = 12
MAX_INTERVAL = 60.0
_ROUND_SECONDS = 0.25
_LOOKS_PER_ROUND = 50  # each look filters the whole cluster for one pod
_NUDGES_PER_ROUND = 10  # each nudge is a write to the API server
_MEMBERS_AT_ONCE = 8  # a quarter of the calls that the client makes at once; binds need the rest
# The watch may show a new pod later than kube-scheduler asks about it.
_UNSEEN_POD_SECONDS = 60.0


@dataclass(slots=True)
class _RefusedPod:
    pod_info: PodInfo
    policy: Policy
    refused_at: float
    looked_at: object = None  # what its last look depended on
    relaxes_at: float = math.inf
    nudges: int = 0
    not_before: float = 0.0
    armed: bool = True  # one nudge per refusal


class Nudger:
    def __init__(self, engine: Engine, api: Api, leadership: Leadership, metrics: Metrics) -> None:
        self._engine = engine
        self._api = api
        self._leadership = leadership
        self._metrics = metrics
        self._waiting: OrderedDict[str, _RefusedPod] = OrderedDict()
        self._members: dict[str, Pod] = {}
        self._has_members = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting)

    def track(self, pod_info: PodInfo, refused: bool) -> None:
        """Filter's answer: whether it left the pod with no node."""
        if not refused:
            self._waiting.pop(pod_info.pod.uid, None)
            return
        waiting = _RefusedPod(pod_info, self._engine.policy, self._engine.cluster.clock())
        # From a moment ago, in case a rule turned soft between the verdict and now.
        waiting.relaxes_at = pod_info.next_relaxation(self._engine.cluster.wall_clock() - 1)
        if earlier := self._waiting.get(pod_info.pod.uid):
            waiting.nudges, waiting.not_before = earlier.nudges, earlier.not_before
        self._waiting[pod_info.pod.uid] = waiting
        if len(self._waiting) > MAX_WAITING:
            self._waiting.popitem(last=False)

    def nudge_members(self, pods: list[Pod]) -> None:
        """At once and all together, since their gang's room is reserved meanwhile."""
        if pods:
            self._members |= {pod.uid: pod for pod in pods}
            self._has_members.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._serve_members())
            while True:
                await asyncio.sleep(_ROUND_SECONDS)
                await self.round()

    async def _serve_members(self) -> None:
        holds = self._engine.cluster.holds
        while await self._has_members.wait():
            batch = [self._members.pop(uid) for uid in list(self._members)[:_MEMBERS_AT_ONCE]]
            if not self._members:
                self._has_members.clear()
            due = (pod for pod in batch if holds.waits(pod.uid) and pod.uid not in holds.assumed)
            await asyncio.gather(*map(self._annotate, due if self._leadership.active else ()))

    async def round(self) -> None:
        cluster, looks = self._engine.cluster, 0
        due: list[_RefusedPod] = []
        cluster.expire_expected()
        for uid, waiting in list(self._waiting.items()):
            if looks == _LOOKS_PER_ROUND or len(due) == _NUDGES_PER_ROUND:
                break
            if self._waiting.get(uid) is not waiting:
                continue
            if self._has_left(waiting):
                del self._waiting[uid]
            elif self._is_worth_a_look(waiting):
                looks += 1
                self._waiting.move_to_end(uid)
                waiting.looked_at = self._circumstances()
                waiting.relaxes_at = waiting.pod_info.next_relaxation(cluster.wall_clock())
                began = time.perf_counter()
                if waiting.policy is not self._engine.policy or self._has_a_node(waiting.pod_info):
                    due.append(waiting)
                await asyncio.sleep(rest_after(time.perf_counter() - began))
        await asyncio.gather(*map(self._nudge, due))

    def _circumstances(self) -> tuple[int, int]:
        """A pod that was expected and never came has counted against its team's cap."""
        cluster = self._engine.cluster
        return cluster.revision, cluster.expected.size if self._engine.policy.teams else 0

    def _has_left(self, waiting: _RefusedPod) -> bool:
        cluster = self._engine.cluster
        pod = cluster.pods.get(waiting.pod_info.pod.uid)
        return bool(pod.node) if pod else cluster.clock() - waiting.refused_at > _UNSEEN_POD_SECONDS

    def _is_worth_a_look(self, waiting: _RefusedPod) -> bool:
        cluster = self._engine.cluster
        changed = waiting.looked_at != self._circumstances() or waiting.policy is not self._engine.policy
        has_relaxed = cluster.wall_clock() >= waiting.relaxes_at
        return waiting.armed and (has_relaxed or (changed and cluster.clock() >= waiting.not_before))

    def _has_a_node(self, pod_info: PodInfo) -> bool:
        slots = self._engine.cluster.nodes.all_slots()
        with contained(log, "cannot filter for a pod", pod_info.pod):
            return bool(self._engine.filter(pod_info, slots, rules.WITHOUT_VOLUMES).passing.any())
        return False

    async def _nudge(self, waiting: _RefusedPod) -> None:
        if not self._leadership.active:
            return
        waiting.armed, waiting.nudges = False, waiting.nudges + 1
        interval = min(2 ** min(max(waiting.nudges - QUICK_NUDGES, 0), 10), MAX_INTERVAL)
        waiting.not_before = self._engine.cluster.clock() + interval
        if error := await self._annotate(waiting.pod_info.pod):
            waiting.armed, waiting.looked_at = isinstance(error, NoAnswer | TooManyRequests), None

    async def _annotate(self, pod: Pod) -> ApiError | None:
        stamp = datetime.now(UTC).isoformat(timespec="milliseconds")
        try:
            # A UID cannot change, so naming it keeps the patch off a recreated pod.
            changes = {"metadata": {"uid": pod.uid, "annotations": {NUDGED: stamp}}}
            await self._api.patch(PODS, pod.name, pod.namespace, changes)
            self._metrics.nudges.inc()
        except ApiError as error:
            log.info("cannot nudge", extra={"pod": pod.full_name, "error": str(error)})
            return error
        return None
