"""Tells which pods the hard spread constraint of a waiting pod counts. They must not be nominated.

When kube-scheduler checks a node, it counts the nominees of that node alone. Of a plan that is even across
zones it would see one part, find the skew too large, and refuse pods that fit.
"""

from collections import Counter

from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.pod.record import Pod
from extender.model.pod.replicas import ReplicaReader
from extender.model.policy import Policy
from extender.model.selectors import Selector, matches

_MAX_SELECTORS = 64  # in a namespace. With more, all its pods are taken to be counted


class HardSpread:
    def __init__(self) -> None:
        self._of_pods: dict[str, tuple[str, Counter[Selector]]] = {}  # the namespace and selectors, by UID
        self._selectors: dict[str, Counter[Selector]] = {}  # by namespace
        self._reader = ReplicaReader()

    def saw(self, pod: Pod, raw: Json, policy: Policy) -> None:
        if pod.uid in self._of_pods or not raw.get("spec", {}).get("topologySpreadConstraints"):
            return
        constraints = self._reader.read(conform(raw, object_schema.POD, "Pod"), policy).constraints
        if selectors := Counter(each.selector for each in constraints if each.hard):
            self._of_pods[pod.uid] = pod.namespace, selectors
            self._selectors.setdefault(pod.namespace, Counter()).update(selectors)

    def left(self, uid: str) -> None:
        if uid in self._of_pods:
            namespace, selectors = self._of_pods.pop(uid)
            self._selectors[namespace] -= selectors
            if not self._selectors[namespace]:
                del self._selectors[namespace]

    def counts(self, pod: Pod) -> bool:
        selectors = self._selectors.get(pod.namespace, ())
        return len(selectors) > _MAX_SELECTORS or any(matches(each, pod.labels) for each in selectors)
