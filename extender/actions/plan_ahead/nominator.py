"""Writes our nominations, and takes each one back when it has served or is no longer wanted.

sent    a write was made for a pod that still waits
spent   the pod is bound. Before Kubernetes 1.35 the nomination stays on it until we remove it
stray   not one that we remember making. A former leader may have, and the pod's managedFields tell
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from extender.actions.leadership import Leadership
from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube.api import ApiError, Conflict, NoAnswer, NotFound
from extender.kube.client import KubeClient
from extender.kube.kinds import PODS
from extender.model.parsing.documents import Json
from extender.model.pod.record import Pod, read_pod
from extender.placement.preemption.victim_policy import VictimPolicy

log = logging.getLogger(__name__)

FIELD_MANAGER = "kube-extender-plan-ahead"
_WRITES_AT_ONCE = 8  # a quarter of the calls that the client makes at once; binds need the rest
_LAG_SECONDS = 2.0  # for kube-scheduler's watch to show that a nomination is gone
_RETRY_SECONDS = 1.0
_QUIET_SECONDS = 2.0  # spent nominations wait for a lull, so that they do not slow a burst
_MAX_SPENT_SECONDS = 60.0


class _CalledOff(Exception):
    pass


@dataclass(slots=True, eq=False)
class Nomination:
    pod: Pod  # on its node, at the version that the write named
    is_ours: bool = True  # False for a stray one, until the API server has said
    is_busy: bool = False
    was_judged: bool = False  # its outcome has been counted
    not_before: float = 0.0


class Nominator:
    def __init__(
        self,
        client: KubeClient,
        cluster: Cluster,
        leadership: Leadership,
        start: Callable[[Coroutine[Any, Any, object]], None],
    ) -> None:
        self.sent: dict[str, Nomination] = {}  # by UID, with the stray ones
        self.released: set[str] = set()  # nodes whose nominee has not come after all
        self.is_wanted: Callable[[Pod], bool] = lambda placed: False
        self.on_failure: Callable[[Pod, ApiError], None] = lambda pod, error: None
        self.on_withdrawal: Callable[[Pod], None] = lambda pod: None
        self._client = client
        self._cluster = cluster
        self._leadership = leadership
        self._start = start
        self._spent: dict[str, Nomination] = {}
        self._withdrawn: dict[str, tuple[Pod, float]] = {}
        self._foreign: dict[str, str] = {}  # the node, by the UID of a waiting pod
        self._refused: dict[str, str] = {}  # the version at which a write failed
        self._turns = asyncio.Semaphore(_WRITES_AT_ONCE)
        self._sent_at = 0.0

    def nominate(self, placed: Pod) -> None:
        """Safe to repeat. It names the pod's version, so it cannot replace a nomination that we missed."""
        pod = self._cluster.pods.get(uid := placed.uid)
        if (
            not pod
            or pod.nominated_node
            or uid in self.sent
            or self._refused.get(uid) == pod.resource_version
        ):
            return
        self._sent_at = self._cluster.clock()
        self.sent[uid] = nomination = Nomination(pod.on(placed.node, placed.shares), is_busy=True)
        self._start(self._send(nomination))

    def is_ours(self, pod: Pod) -> bool:
        """Of the nomination that this copy of the pod has."""
        sent, withdrawn = self.sent.get(pod.uid), self._withdrawn.get(pod.uid)
        ours = sent.pod if sent and sent.is_ours else withdrawn and withdrawn[0]
        return bool(ours and ours.node == pod.nominated_node)

    def just_withdrawn(self) -> list[Pod]:
        """Those that kube-scheduler may still see."""
        return [pod for pod, _ in self._withdrawn.values()]

    def nodes(self) -> list[str]:
        """Those on which kube-scheduler may be keeping room because of us."""
        return [pod.node for pod in (*(each.pod for each in self.sent.values()), *self.just_withdrawn())]

    def notice(self, pod: Pod) -> None:
        node, uid = pod.nominated_node, pod.uid
        if node and uid not in self.sent and self._foreign.get(uid) != node and not self.is_ours(pod):
            stray = Nomination(pod.on(node, None), is_ours=False, was_judged=True)
            (self._spent if pod.node else self.sent).setdefault(uid, stray)

    def disown(self, pod: Pod) -> None:
        """kube-scheduler is about to preempt for the pod, and writes nothing if it picks the same node."""
        if self.sent.pop(pod.uid, None):
            self.released.add(pod.nominated_node)
        self._withdrawn.pop(pod.uid, None)
        if self._cluster.holds.waits(pod.uid):
            self._foreign[pod.uid] = pod.nominated_node

    def left(self, uid: str) -> None:
        self._foreign.pop(uid, None)
        self._refused.pop(uid, None)
        self._withdrawn.pop(uid, None)
        nomination, pod = self.sent.pop(uid, None), self._cluster.pods.get(uid)
        if nomination and not (pod and pod.node == nomination.pod.node):
            self.released.add(nomination.pod.node)
        if nomination and pod and pod.node and pod.nominated_node:
            nomination.not_before = self._cluster.clock()
            self._spent[uid] = nomination

    def forget(self) -> None:
        """Another replica leads, and will find them."""
        for table in (self.sent, self._spent, self._withdrawn, self._foreign, self._refused):
            table.clear()

    def withdraw_unwanted(self) -> None:
        """One whose pod is on its way to a node is left, since the write would make the bind conflict."""
        holds, now = self._cluster.holds, self._cluster.clock()
        self._withdrawn = {uid: each for uid, each in self._withdrawn.items() if now - each[1] < _LAG_SECONDS}
        for uid, each in self.sent.items():
            is_needed = (
                uid in holds.expected or uid in holds.assumed or (each.is_ours and self.is_wanted(each.pod))
            )
            if not (is_needed or each.is_busy or now < each.not_before):
                each.is_busy = True
                self._start(self._withdraw(each))

    async def withdraw_now(self, nominations: Iterable[Nomination], seconds: float) -> None:
        async def after_its_write(nomination: Nomination) -> None:
            await comes_true(lambda: not nomination.is_busy, seconds, poll_seconds=0.005)
            nomination.is_busy = True
            await self._withdraw(nomination)

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*map(after_its_write, list(nominations)))

    async def remove_one_spent(self) -> bool:
        """Whether there was one to remove."""
        # Pods can end faster than their nominations are removed.
        for uid in list(takewhile(lambda uid: uid not in self._cluster.pods, self._spent)):
            del self._spent[uid]
        now, nomination = self._cluster.clock(), next(iter(self._spent.values()), None)
        is_quiet = now - self._sent_at > _QUIET_SECONDS
        if not nomination or now < nomination.not_before + (0 if is_quiet else _MAX_SPENT_SECONDS):
            return False
        uid = nomination.pod.uid
        del self._spent[uid]
        if (pod := self._cluster.pods.get(uid)) and pod.nominated_node:
            try:
                await self._remove(nomination, pod if nomination.is_ours else None, lambda: True)
            except (NotFound, _CalledOff):
                pass
            except ApiError as error:
                self._retry_later(nomination, error)
                self._spent[uid] = nomination
        return True

    async def _send(self, nomination: Nomination) -> None:
        pod = nomination.pod
        try:
            async with self._turns:
                await self._write(pod, pod.node, lambda: self.is_wanted(pod))
        except NoAnswer as error:  # it may have gone through, so it stays to be withdrawn
            self.on_failure(pod, error)
        except (ApiError, _CalledOff) as error:
            if self.sent.get(pod.uid) is nomination:
                del self.sent[pod.uid]
                self._refused[pod.uid] = pod.resource_version
            if isinstance(error, ApiError) and not isinstance(error, Conflict | NotFound):
                self.on_failure(pod, error)
        finally:
            nomination.is_busy = False

    async def _withdraw(self, nomination: Nomination) -> None:
        pod = nomination.pod

        def is_current() -> bool:
            return self.sent.get(pod.uid) is nomination

        try:
            async with self._turns:
                was_ours = is_current() and await self._remove(nomination, None, is_current)
        except (NotFound, _CalledOff):
            pass
        except ApiError as error:
            self._retry_later(nomination, error)
        else:
            if is_current():
                del self.sent[pod.uid]
                if was_ours or nomination.is_ours:
                    self.released.add(pod.node)
                if was_ours:
                    self._withdrawn[pod.uid] = pod, self._cluster.clock()
                elif not nomination.is_ours:
                    self._foreign[pod.uid] = pod.node
                if not nomination.was_judged:
                    self.on_withdrawal(pod)
        finally:
            nomination.is_busy = False

    async def _remove(self, nomination: Nomination, known: Pod | None, may_write: Callable[[], bool]) -> bool:
        """Whether the pod had this nomination, and from us."""
        pod = nomination.pod
        if not known:
            raw = await self._client.read(PODS, pod.name, pod.namespace)
            if raw["metadata"]["uid"] != pod.uid or _nominated_node(raw) != pod.node:
                return False
            if not (nomination.is_ours or (_is_managed_by_us(raw) and not self._awaits_victims(pod, raw))):
                return False
            known = replace(pod, resource_version=raw["metadata"]["resourceVersion"])
        elif known.nominated_node != pod.node:
            return False
        await self._write(known, "", may_write)
        return True

    def _awaits_victims(self, pod: Pod, raw: Json) -> bool:
        """Preemption has then chosen the node that we had nominated, and made the nomination its own."""
        leaving = VictimPolicy(self._cluster, pod.priority).leaving(pod.node)
        return bool(leaving) and read_pod(raw).was_tried

    async def _write(self, pod: Pod, node: str, may_write: Callable[[], bool]) -> None:
        def before_sending() -> None:
            if not (self._leadership.active and may_write()):
                raise _CalledOff

        await self._client.nominate(pod, node, FIELD_MANAGER, before_sending)

    def _retry_later(self, nomination: Nomination, error: ApiError) -> None:
        if not isinstance(error, Conflict):
            nomination.not_before = self._cluster.clock() + _RETRY_SECONDS
            log.info(
                "cannot withdraw a nomination", extra={"pod": nomination.pod.full_name, "error": str(error)}
            )


def _nominated_node(raw: Json) -> object:
    return raw.get("status", {}).get("nominatedNodeName")


def _is_managed_by_us(raw: Json) -> bool:
    return any(
        each.get("manager") == FIELD_MANAGER
        and "f:nominatedNodeName" in (each.get("fieldsV1") or {}).get("f:status", {})
        for each in raw["metadata"].get("managedFields") or ()
    )
