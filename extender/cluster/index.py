"""Finds pods by namespace and label without walking all of them."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TypeAlias

from extender.model.neighbours import NO_FOOTPRINT
from extender.model.pods import Pod
from extender.model.selectors import Requirement, Selector, matches

# (namespace, label key, label value). With an empty key it stands for the whole namespace.
Anchor: TypeAlias = tuple[str, str, str]


class PodQuery(NamedTuple):
    namespaces: tuple[str, ...]
    selector: Selector
    counts_terminating: bool = False

    def finds(self, pod: Pod) -> bool:
        return (
            pod.namespace in self.namespaces
            and (self.counts_terminating or not pod.terminating)
            and matches(self.selector, pod.labels)
        )


def anchors_of(pod: Pod) -> list[Anchor]:
    namespace = pod.namespace
    anchors = [(namespace, "", ""), *[(namespace, key, value) for key, value in pod.labels.items() if key]]
    if pod.footprint is not NO_FOOTPRINT:
        anchors += {port_anchor(each.port) for each in pod.footprint.ports}
        anchors += [claim_anchor(namespace, claim) for claim in pod.footprint.claims]
    return anchors


def port_anchor(port: str) -> Anchor:
    return "", "(port)", port


def claim_anchor(namespace: str, claim: str) -> Anchor:
    return namespace, "(claim)", claim


class LabelIndex:
    def __init__(self) -> None:
        # Jobs and StatefulSets give each pod labels of its own, and a set of one costs 216 bytes.
        self._pods: dict[Anchor, set[Pod] | Pod] = {}

    def add(self, pod: Pod, anchors: Iterable[Anchor]) -> None:
        for anchor in anchors:
            found = self._pods.get(anchor)
            if found is None:
                self._pods[anchor] = pod
            elif isinstance(found, set):
                found.add(pod)
            else:
                self._pods[anchor] = {found, pod}

    def remove(self, pod: Pod, anchors: Iterable[Anchor]) -> None:
        for anchor in anchors:
            found = self._pods[anchor]
            if isinstance(found, set) and len(found) > 1:
                found.remove(pod)
            else:
                del self._pods[anchor]

    def at(self, anchor: Anchor) -> Collection[Pod]:
        found = self._pods.get(anchor)
        return () if found is None else found if isinstance(found, set) else (found,)

    def narrowest_anchors(self, query: PodQuery) -> list[Anchor]:
        """Anchors that between them hold every pod that the query finds, each pod once."""

        def spelled_out(requirement: Requirement) -> list[Anchor]:
            return [(ns, requirement.key, value) for ns in query.namespaces for value in requirement.values]

        choices = [spelled_out(r) for r in query.selector if r.operator == "In" and (r.key or not r.values)]
        choices.append([(namespace, "", "") for namespace in query.namespaces])
        return min(choices, key=lambda anchors: sum(len(self.at(anchor)) for anchor in anchors))

    def find(self, query: PodQuery) -> Iterator[Pod]:
        # Replicas share one labels object, so most of them need no second look.
        verdicts: dict[int, bool] = {}
        for pod in chain.from_iterable(map(self.at, self.narrowest_anchors(query))):
            verdict = verdicts.get(id(pod.labels))
            if verdict is None:
                verdict = verdicts[id(pod.labels)] = matches(query.selector, pod.labels)
            if verdict and (query.counts_terminating or not pod.terminating):
                yield pod
