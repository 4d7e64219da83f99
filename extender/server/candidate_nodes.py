"""The candidate nodes of a filter or prioritize request, in either wire form."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from extender.cluster.state import Cluster
from extender.model.errors import InvalidInput
from extender.model.nodes import Node, read_node
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.server.wire import ExtenderArgs


class CandidateNodes:
    def __init__(self, args: ExtenderArgs) -> None:
        if args.nodes is None and args.node_names is None:
            raise InvalidInput("the request has neither Nodes nor NodeNames")
        self._list = args.nodes if args.nodes and (args.nodes.items or args.node_names is None) else None
        self.by_name = self._list is None
        self.names: list[str] = args.node_names or [] if self.by_name else []
        self.unreadable: dict[str, str] = {}
        self._nodes: list[Node] = []
        self._sent: list[Any] = []
        for sent in self._list.items if self._list else ():
            self._add(sent)

    def seen_by(self, cluster: Cluster) -> AbstractContextManager[object]:
        return nullcontext() if self.by_name else cluster.what_if(nodes=self._nodes)

    def reply_with(self, positions: Sequence[int] | None) -> Json:
        """The nodes at these positions, or all of them, in the caller's form."""
        if self._list is None:
            names = self.names if positions is None else [self.names[position] for position in positions]
            return {"Nodes": None, "NodeNames": names}
        # kube-scheduler replaces its own objects with these, so they go back untouched.
        items = self._list.items if positions is None else [self._sent[position] for position in positions]
        return {"Nodes": {**(self._list.model_extra or {}), "items": items}, "NodeNames": None}

    def _add(self, sent: Any) -> None:
        try:
            node = read_node(conform(sent, object_schema.NODE, "Node"))
        except InvalidInput as error:
            if name := _name_of(sent):
                self.unreadable[name] = str(error)
            return
        self.names.append(node.name)
        self._nodes.append(node)
        self._sent.append(sent)


def _name_of(sent: Any) -> str:
    try:
        metadata = conform(sent, object_schema.NAMED, "Node").get("metadata", {})
    except InvalidInput:
        return ""
    return metadata.get("name") or ""
