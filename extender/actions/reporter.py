"""Tells people and autoscalers what we did: the PodScheduled condition, and Events."""

import asyncio
import logging
import time
import uuid
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from extender.actions.waiting import comes_true
from extender.cluster.state import Cluster
from extender.kube.api import ApiError, Conflict, Forbidden, NotFound
from extender.kube.client import KubeClient
from extender.kube.kinds import EVENTS, PODS
from extender.model.parsing.documents import Json
from extender.model.parsing.times import timestamp_text
from extender.model.pod.record import Pod, scheduler_of

log = logging.getLogger(__name__)

# Events are best effort, as in kube-scheduler: under overload the oldest are dropped.
MAX_QUEUED_EVENTS = 10_000
MAX_MESSAGE_LENGTH = 1024  # kube-scheduler cuts its messages there too
_COMPONENT = "kube-extender"
_STATUS_WRITES = 3  # a conflict needs only a fresh read; after that the pod backs off
_RETRY_SECONDS = 1.0  # doubles with each failure
_MAX_RETRY_SECONDS = 60.0  # a pod that is always refused then costs one write a minute
_DRAIN_SECONDS = 10.0  # reports are not worth keeping a command open for longer


class Waiting(NamedTuple):
    """Why a pod has no node yet. Autoscalers act on the reason `Unschedulable`."""

    message: str
    reason: str = "Unschedulable"
    nominated_node: str = ""


class Reporter:
    def __init__(self, client: KubeClient, cluster: Cluster, is_ours: Callable[[str], bool]) -> None:
        """`is_ours` says whether this replica now places the pods with a given schedulerName."""
        self._client = client
        self._cluster = cluster
        self._is_ours = is_ours
        self._statuses: dict[str, tuple[Pod, Waiting, int]] = {}  # with the failures so far
        self._events: deque[tuple[Pod, str, str, str]] = deque(maxlen=MAX_QUEUED_EVENTS)
        self._retries: dict[str, asyncio.TimerHandle] = {}
        self._work = asyncio.Event()
        self._was_forbidden = False

    def event(self, pod: Pod, reason: str, message: str, kind: str = "Normal") -> None:
        self._events.append((pod, kind, reason, message))
        self._work.set()

    def waiting(self, pod: Pod, status: Waiting) -> None:
        self._statuses[pod.uid] = pod, status, 0
        self.event(pod, "FailedScheduling", status.message, "Warning")

    async def write_status(self, pod: Pod, status: Waiting) -> None:
        """Names the pod's version, so that a late write cannot mark a bound pod as unschedulable."""
        self._statuses.pop(pod.uid, None)
        self._cancel_retry(pod.uid)
        condition = pod_condition("PodScheduled", False, status.reason, status.message)
        changes = {"conditions": [condition], "nominatedNodeName": status.nominated_node or None}
        for _ in range(_STATUS_WRITES):
            current = await self._client.read(PODS, pod.name, pod.namespace)
            metadata, conditions = current["metadata"], current["status"].get("conditions", ())
            still_waits = metadata["uid"] == pod.uid and not current["spec"].get("nodeName")
            if not still_waits or not self._is_ours(scheduler_of(current)):
                raise NotFound("the pod is no longer ours to place")
            if any(each["type"] == "PodScheduled" and each["status"] == "False" for each in conditions):
                condition.pop("lastTransitionTime", None)
            try:
                version = {"resourceVersion": metadata["resourceVersion"]}
                await self._client.patch_status(
                    pod.name, pod.namespace, {"metadata": version, "status": changes}
                )
            except Conflict:
                continue
            return
        raise Conflict("the pod keeps changing")

    async def run(self) -> None:
        """One write at a time, so that reports never crowd out binds."""
        while True:
            await self._work.wait()
            if self._statuses:
                await self._send_status(*self._statuses.pop(next(iter(self._statuses))))
            elif self._events:
                await self._send_event(*self._events.popleft())
            else:
                self._work.clear()

    async def drained(self) -> None:
        """For a command that is about to end."""
        await comes_true(lambda: not self._work.is_set(), _DRAIN_SECONDS)

    async def _send_status(self, pod: Pod, status: Waiting, failures: int) -> None:
        if pod.uid not in self._cluster.pods or self._cluster.pods[pod.uid].node:
            return
        try:
            await self.write_status(pod, status)
        except NotFound:
            pass
        except ApiError as error:
            log.warning("cannot set a pod's condition", extra={"pod": pod.full_name, "error": str(error)})
            # A webhook may refuse this one pod for ever, so the others' reports do not wait for it.
            self._cancel_retry(pod.uid)
            retry = partial(self._retry, pod, status, failures + 1)
            delay = min(_RETRY_SECONDS * 2 ** min(failures, 10), _MAX_RETRY_SECONDS)
            self._retries[pod.uid] = asyncio.get_running_loop().call_later(delay, retry)

    def _retry(self, pod: Pod, status: Waiting, failures: int) -> None:
        del self._retries[pod.uid]
        self._statuses.setdefault(pod.uid, (pod, status, failures))
        self._work.set()

    def _cancel_retry(self, uid: str) -> None:
        if retry := self._retries.pop(uid, None):
            retry.cancel()

    async def _send_event(self, pod: Pod, kind: str, reason: str, message: str) -> None:
        subject = {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": pod.namespace,
            "name": pod.name,
            "uid": pod.uid,
        }
        event = {
            "metadata": {"name": f"{pod.name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}"},
            "involvedObject": subject,
            "type": kind,
            "reason": reason,
            "message": message[:MAX_MESSAGE_LENGTH],
            "source": {"component": _COMPONENT},
            "reportingComponent": _COMPONENT,
            "firstTimestamp": (now := _now()),
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._client.create(EVENTS, pod.namespace, event)
        except ApiError as error:
            # One warning says that the right is missing. A namespace that is being deleted is refused too.
            level = (
                logging.WARNING if isinstance(error, Forbidden) and not self._was_forbidden else logging.INFO
            )
            self._was_forbidden |= isinstance(error, Forbidden)
            log.log(level, "cannot record an Event", extra={"pod": pod.full_name, "error": str(error)})


def pod_condition(kind: str, holds: bool, reason: str, message: str) -> Json:
    return {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": message[:MAX_MESSAGE_LENGTH],
        "lastTransitionTime": _now(),
    }


def _now() -> str:
    return timestamp_text(time.time())
