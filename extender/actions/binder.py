"""Binding: the commit point. Recheck, hold the room, write, and find out what happened if unsure."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from extender.actions.attempts import Attempts
from extender.actions.hold_checks import HoldChecks
from extender.actions.leadership import Leadership
from extender.actions.node_lock import NodeLocks
from extender.kube.api import Api, ApiError, Binding, Conflict, NoAnswer, is_at_least
from extender.kube.cache import NOT_SYNCED, Cache
from extender.kube.kinds import PODS
from extender.model.defaults import BIND_SECONDS
from extender.model.errors import InvalidInput
from extender.model.gpu import shares
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.rationale import Rationale
from extender.model.pod.record import Pod
from extender.placement.decision import Placement
from extender.placement.devices.card_choice import cards_still_fit
from extender.placement.engine import Engine
from extender.telemetry.metrics import Metrics

# kube-scheduler gives up after 5 s by default.
_ASSUMED_BIND_SECONDS = 30.0  # the built-in scheduler binds in the background, so it can wait longer
_LABEL_SECONDS = 0.5  # the label follows the bind, and both must fit in kube-scheduler's 5 s
_MAX_WRITES = 3


class BindFailed(Exception):
    """kube-scheduler shows the message and schedules the pod again."""


class _Refused(BindFailed):
    """The node no longer suits the pod."""


@dataclass(slots=True)
class _Progress:
    target: Binding
    # The pod version named by a write that may yet land. The hold stays until that is settled.
    unsettled_version: str | None = None
    is_bound: bool = False
    awaits_lock: bool = False
    lock: str = ""  # the node lock, once we have written it
    # Set for the built-in scheduler, which has filtered and held the pod already.
    assumed: PodInfo | None = None
    may_write: Callable[[], bool] = lambda: True
    why: Rationale | None = None


@dataclass
class Binder:
    engine: Engine
    api: Api
    cache: Cache
    attempts: Attempts
    leadership: Leadership
    metrics: Metrics
    seconds: float = BIND_SECONDS
    # Why the pod's gang may not start there, if it may not.
    gang_refusal: Callable[[PodInfo, str], Awaitable[str | None]] | None = None

    def __post_init__(self) -> None:
        self._cluster = self.engine.cluster
        self._under_way: dict[str, asyncio.Event] = {}  # by the pod's namespace/name
        self.holds = HoldChecks(self._cluster, self.api, lambda pod: pod.full_name in self._under_way)
        self._locks = NodeLocks(self.api)

    async def bind(self, target: Binding) -> None:
        """Safe to repeat: the same pod on the same node is a success."""
        attempt = self.attempts.get(target.uid)
        await self._bind_within(self.seconds, _Progress(target, why=attempt.why if attempt else None))

    async def bind_assumed(self, placement: Placement, may_write: Callable[[], bool]) -> None:
        pod = placement.pod_info.pod
        target = Binding(pod.namespace, pod.name, pod.uid, placement.node)
        progress = _Progress(target, assumed=placement.pod_info, may_write=may_write, why=placement.rationale)
        await self._bind_within(_ASSUMED_BIND_SECONDS, progress)

    async def _bind_within(self, seconds: float, progress: _Progress) -> None:
        target, outcome = progress.target, "failed"
        try:
            async with asyncio.timeout(seconds):
                outcome = await self._bind_in_turn(progress)
        except _Refused:
            outcome = "refused"
            raise
        except TimeoutError:
            if progress.awaits_lock:
                raise BindFailed(f"another pod is still being given its cards on {target.node}") from None
            raise BindFailed(f"the API server did not confirm the bind within {seconds:g} s") from None
        except (ApiError, InvalidInput) as error:
            raise BindFailed(f"cannot bind {target.namespace}/{target.name}: {error}") from None
        finally:
            self._cluster.drop_expected(target.uid)
            self.metrics.binds.labels(outcome).inc()
        if progress.lock:
            await self._label(progress.target)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            await asyncio.gather(self.holds.sweep(), self._locks.sweep())

    async def _bind_in_turn(self, progress: _Progress) -> str:
        target = progress.target
        key = f"{target.namespace}/{target.name}"
        while earlier := self._under_way.get(key):
            await earlier.wait()
        self._under_way[key] = done = asyncio.Event()
        progress.unsettled_version = self.holds.unsettled.pop(target.uid, None)
        owns_hold = progress.unsettled_version is not None or progress.assumed
        # Any other hold is that of an earlier bind which succeeded, so a failure here must leave it.
        was_held = not owns_hold and target.uid in self._cluster.holds.assumed
        try:
            outcome = await self._bind(progress)
        except BaseException:
            uid = progress.target.uid
            if progress.unsettled_version is not None:
                self.holds.unsettled[uid] = progress.unsettled_version
            elif not was_held and not progress.is_bound:
                self._cluster.release(uid)
            if progress.lock and progress.unsettled_version is None:
                self._locks.abandon(target.node, progress.lock)
            raise
        finally:
            del self._under_way[key]
            done.set()
        self.attempts.forget(progress.target.uid)
        return outcome

    async def _bind(self, progress: _Progress) -> str:
        pod_info, fault = progress.assumed or self._remembered(progress.target), None
        for _ in range(_MAX_WRITES):
            pod_info = pod_info or await self._read(progress)
            if pod_info.pod.node:
                return self._already_bound(pod_info, progress, ours=isinstance(fault, NoAnswer))
            if not progress.assumed:
                self._check_no_write_elsewhere(pod_info, progress)
                await self._recheck_and_hold(pod_info, progress)
            try:
                await self._write(pod_info, progress)
            except (Conflict, NoAnswer) as error:
                pod_info, fault = None, error
            else:
                return "bound"
        raise ApiError(str(fault))

    def _remembered(self, target: Binding) -> PodInfo | None:
        """The pod as filter saw it. The write names its version, so a changed pod is filtered again."""
        attempt = self.attempts.get(target.uid)
        if not attempt or self.engine.offline or self._cluster.placed(target.uid):
            return None
        pod, cached = attempt.pod_info.pod, self._cluster.pods.get(target.uid)
        current = is_at_least(pod.resource_version, (cached or pod).resource_version)
        named = (pod.namespace, pod.name) == (target.namespace, target.name)
        return attempt.pod_info if current and named and not pod.node else None

    async def _read(self, progress: _Progress) -> PodInfo:
        target = progress.target
        raw = await self.api.read(PODS, target.name, target.namespace)
        pod_info = read_pod_info(raw, self.engine.policy)
        if target.uid not in ("", pod_info.pod.uid):
            progress.unsettled_version = None
            raise BindFailed(f"{target.namespace}/{target.name} now has another UID: it was recreated")
        progress.target = target._replace(uid=pod_info.pod.uid)
        return pod_info

    def _already_bound(self, pod_info: PodInfo, progress: _Progress, ours: bool) -> str:
        pod = pod_info.pod
        progress.unsettled_version, progress.is_bound = None, True
        self._cluster.hold(pod, pod.node)
        if pod.node != progress.target.node:
            raise BindFailed(f"{pod.full_name} is already bound to {pod.node}")
        return "bound" if ours else "repeated"

    def _check_no_write_elsewhere(self, pod_info: PodInfo, progress: _Progress) -> None:
        """Moving the hold would free room that the earlier write can still take."""
        hold = self._cluster.holds.assumed.get(pod_info.pod.uid)
        may_land = progress.unsettled_version == pod_info.pod.resource_version
        if hold and may_land and hold.pod.node != progress.target.node:
            # kube-scheduler records this on the pod, and that new version voids the earlier write.
            raise BindFailed(f"an earlier bind to {hold.pod.node} may still take effect")

    async def _recheck_and_hold(self, pod_info: PodInfo, progress: _Progress) -> None:
        engine, node = self.engine.for_verbs, progress.target.node
        if engine.concerns(pod_info):
            if not self.cache.synced:
                raise BindFailed(NOT_SYNCED)
            if not self._cluster.nodes.get(node):
                await self.cache.read_through([node])
            if self.gang_refusal and (reason := await self.gang_refusal(pod_info, node)):
                raise _Refused(f"{node} is not in the plan of the pod's gang: {reason}")
            if refusal := engine.refusal_on(pod_info, node):
                raise _Refused(f"{node} does not suit the pod: {refusal.reason}")
        held = self._cluster.holds.assumed.get(pod_info.pod.uid)
        # An earlier write that may still land names the cards of the hold, so those must not change.
        # Any other hold may come from annotations that were copied from another pod.
        may_land = progress.unsettled_version is not None
        if not (may_land and held and held.pod.node == node and held.pod.shares):
            placed = engine.placed_on(pod_info, node)
            if not placed.shares and engine.needs_cards(pod_info, node):
                raise _Refused(f"{node} does not suit the pod: its free cards are reserved for another")
            self._cluster.hold(placed, node)

    async def _lock_cards(
        self, pod: Pod, progress: _Progress, check: Callable[[], None]
    ) -> dict[str, str] | None:
        """The annotations that give the pod its cards, on a node that shares them."""
        node = progress.target.node
        if not (hold := self._cluster.holds.assumed.get(pod.uid)) or not hold.pod.shares:
            return None
        progress.awaits_lock = True
        progress.lock = await self._locks.acquire(node, pod, check, again=bool(progress.lock))
        progress.awaits_lock = False
        if self._cluster.holds.assumed.get(pod.uid) is not hold:
            raise BindFailed("the pod went away while it waited for the node's lock")
        # The lock's last holder may be a former leader's pod, which we had not seen when we chose.
        if not cards_still_fit(self._cluster, hold.pod):
            raise _Refused(f"the pod's cards on {node} were taken or failed while it waited for the lock")
        return shares.bind_annotations(hold.pod.shares, node, self._cluster.wall_clock())

    async def _label(self, target: Binding) -> None:
        """HAMi's monitor finds pods by this label, which a Binding cannot carry."""
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_LABEL_SECONDS):
                changes = {"metadata": {"uid": target.uid, "labels": {shares.NODE: target.node}}}
                await self.api.patch(PODS, target.name, target.namespace, changes)

    async def _write(self, pod_info: PodInfo, progress: _Progress) -> None:
        version, earlier = pod_info.pod.resource_version, progress.unsettled_version
        checked_in_term = self.leadership.term if self.leadership.active else None

        def check() -> None:
            # Another leader may have filled the node while this write waited for its turn.
            if not self.leadership.active or self.leadership.term != checked_in_term:
                raise BindFailed("this replica is no longer the leader that judged the bind")
            if not progress.may_write():
                raise BindFailed("the pod is no longer ours to place")

        def before_sending() -> None:
            check()
            progress.unsettled_version = version

        annotations = await self._lock_cards(pod_info.pod, progress, check) or {}
        if progress.why:
            annotations |= progress.why.on(progress.target.node).as_annotation()
        binding = progress.target._replace(resource_version=version, annotations=annotations)
        try:
            await self.api.bind(binding, before_sending)
        except (ApiError, BindFailed) as error:
            if not isinstance(error, NoAnswer):
                progress.unsettled_version = earlier
            raise
