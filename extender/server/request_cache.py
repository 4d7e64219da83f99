"""kube-scheduler's prioritize repeats most of its filter call, and comparing is cheaper than parsing."""

from typing import Any, TypeVar

from extender.cluster.arrays import Slots
from extender.cluster.nodes import NodeTable
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import MIB, Json
from extender.model.pod.info import PodInfo
from extender.model.pod.replicas import ReplicaReader
from extender.model.policy import Policy
from extender.server import wire

_Args = TypeVar("_Args", bound=wire.Envelope)


class RequestCache:
    def __init__(self) -> None:
        self._parsed: tuple[bytes, Any] = b"", None
        self._pod: tuple[Json, Policy, PodInfo] | None = None
        self._replicas = ReplicaReader()
        self._nodes: tuple[list[str], int, Slots] | None = None

    def parse(self, model: type[_Args], body: bytes) -> _Args:
        last_body, args = self._parsed
        if not isinstance(args, model) or body != last_body:
            args = wire.parse(model, body)
            # A bind may come between the two, and whole nodes are too large to keep.
            if model is wire.ExtenderArgs and len(body) < MIB:
                self._parsed = body, args
        parsed: _Args = args
        return parsed

    def read_pod(self, sent: Json, policy: Policy) -> PodInfo:
        if not self._pod or self._pod[1] is not policy or not _is_same(self._pod[0], sent):
            conformed = conform(sent, object_schema.POD, "Pod")
            self._pod = sent, policy, self._replicas.read(conformed, policy)
        return self._pod[2]

    def slots_of(self, names: list[str], nodes: NodeTable) -> Slots:
        if not self._nodes or self._nodes[1] != nodes.layout or self._nodes[0] != names:
            self._nodes = names, nodes.layout, nodes.slots_of(names)
        return self._nodes[2]


def _is_same(one: Json, other: Json) -> bool:
    try:
        return one is other or one == other
    except RecursionError:  # managedFields can nest deeper than Python compares
        return False
