"""Wakes the pods that a nomination of ours may have turned away, once it has come to nothing.

kube-scheduler does not call us about a pod that its own filters refuse everywhere. Before Kubernetes 1.34
it does not retry one either when a nomination ends, so the room would stay idle for up to five minutes.
"""

import logging
from collections.abc import Callable, Collection

from cachetools import LRUCache

from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.pod.record import Pod
from extender.model.pod.replicas import ReplicaReader
from extender.placement import rules
from extender.placement.engine import Engine
from extender.placement.steps import Steps
from extender.telemetry.logs import contained

log = logging.getLogger(__name__)

_MAX_PODS = 1000  # those that changed last
_MAX_WOKEN = 100  # at a time. Each is a write, and far more than the room of a few nodes is for


class FailedPods:
    def __init__(self, engine: Engine, nudge: Callable[[list[Pod]], None]) -> None:
        self._engine = engine
        self._nudge = nudge
        self._raw: LRUCache[str, Json] = LRUCache(_MAX_PODS)
        self._reader = ReplicaReader()

    def saw(self, pod: Pod, raw: Json) -> None:
        if pod.was_tried and pod.is_waiting:
            self._raw[pod.uid] = conform(raw, object_schema.POD, "Pod")

    def left(self, uid: str) -> None:
        self._raw.pop(uid, None)

    def wake_for(self, nodes: Collection[str]) -> Steps[None]:
        engine, cluster, fitting = self._engine, self._engine.cluster, list[Pod]()
        for uid, raw in list(self._raw.items()):
            is_under_way = uid in cluster.holds.expected or uid in cluster.holds.assumed
            if uid in self._raw and not is_under_way and len(fitting) < _MAX_WOKEN:
                with contained(log, "cannot filter for a pod", pod := cluster.pods[uid]):
                    cluster.resolver.update(pod_info := self._reader.read(raw, engine.policy))
                    slots = cluster.nodes.slots_of(list(nodes))
                    if engine.filter(pod_info, slots, rules.WITHOUT_VOLUMES).passing.any():
                        fitting.append(pod)
            yield
        self._nudge(fitting)
