"""Turns the watch's pending pods into queue entries."""

import asyncio
from collections.abc import Callable, Collection

from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.pod.info import read_pod_info
from extender.model.pod.record import Pod, scheduler_of
from extender.placement.admission.gangs import gang_key, queue_order
from extender.placement.engine import Engine
from extender.placement.steps import Steps
from extender.scheduler.queue import Queue, QueuedPod, State


class Intake:
    def __init__(self, engine: Engine, names: Collection[str], is_ours: Callable[[str], bool]) -> None:
        """`names` are the schedulers whose pods we may ever take; `is_ours` says which we take now."""
        self.queue = Queue(engine.cluster.clock, lambda entry: queue_order(engine.cluster, entry.pod_info))
        self.arrived = asyncio.Event()
        self._engine = engine
        self._names = names
        self._is_ours = is_ours
        self._entries: dict[str, QueuedPod] = {}

    def saw(self, raw: Json) -> None:
        uid = raw["metadata"]["uid"]
        if "deletionTimestamp" in raw["metadata"]:
            self.left(uid)
        elif scheduler_of(raw) in self._names:
            self._admit(conform(raw, object_schema.POD, "Pod"), self._entries.get(uid))

    def knows_nomination(self, pod: Pod) -> bool:
        return pod.uid in self._entries and self._entries[pod.uid].reported is not None

    def left(self, uid: str) -> None:
        if entry := self._entries.pop(uid, None):
            entry.edits += 1
            self.queue.move(entry, None)

    def companions(self, entry: QueuedPod) -> list[QueuedPod]:
        """The entry, and the other members of its gang that are free to be tried."""
        waiting = self._engine.cluster.jobs[gang_key(entry.pod_info)].waiting
        others = filter(None, (self._entries.get(pod.uid) for pod in waiting))
        busy = State.IN_FLIGHT, State.GATED
        return [entry, *(other for other in others if other.pod_info.gang and other.state not in busy)]

    def restart(self) -> Steps[None]:
        """Queues every waiting pod again, after a change of leader, of policy or of which pods are ours."""
        for entry in list(self._entries.values()):
            yield
            entry.pod_info = read_pod_info(entry.raw, self._engine.policy)
            if entry.state not in (State.IN_FLIGHT, None):
                entry.reported = None
                self.requeue(entry)

    def requeue(self, entry: QueuedPod) -> None:
        if self.may_try(entry):
            self.queue.activate(entry)
            self.arrived.set()
        else:
            self.queue.move(entry, State.GATED)

    def may_try(self, entry: QueuedPod) -> bool:
        return not entry.pod_info.pod.gates and self._is_ours(scheduler_of(entry.raw))

    def _admit(self, raw: Json, entry: QueuedPod | None) -> None:
        pod_info = read_pod_info(raw, self._engine.policy)
        changed = entry is None or _what_it_asks(entry.raw) != _what_it_asks(raw)
        if entry is None:
            entry = self._entries[pod_info.pod.uid] = QueuedPod(raw, pod_info)
        entry.raw, entry.pod_info, entry.edits = raw, pod_info, entry.edits + changed
        if changed and entry.state is not State.IN_FLIGHT:
            self.requeue(entry)


def _what_it_asks(raw: Json) -> tuple[object, ...]:
    return raw["spec"], raw["metadata"].get("labels"), raw["metadata"].get("annotations")
