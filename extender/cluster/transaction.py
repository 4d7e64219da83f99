"""What-ifs: changes to the cluster state that are taken back at the end of a `with` block."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from extender.cluster.budgets import Budgets
from extender.cluster.indexes.ledger import BrokenInvariant, Ledger
from extender.cluster.nodes import NodeTable
from extender.model.budgets import Budget
from extender.model.nodes import Node
from extender.model.pod.record import Pod


@dataclass
class Transactions:
    """The open transactions of one cluster state, and the tables that they change."""

    nodes: NodeTable
    write_node: Callable[[str, Node | None], None]
    ledger: Ledger
    budgets: Budgets
    on_hiding: Callable[[str], None]  # told the UID whenever a pod is hidden or shown again
    open: list["Transaction"] = field(default_factory=list)  # outermost first

    def hides(self, uid: str) -> bool:
        return any(uid in each.absent for each in self.open)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """The only way to await inside a transaction: meanwhile, everyone else sees the real state.

        Afterwards each change is made again, as far as it still can be.
        """
        paused, self.open = self.open, []
        for transaction in reversed(paused):
            transaction.undo()
        try:
            yield
        finally:
            self.open = paused
            for transaction in paused:
                transaction.redo()


class Transaction:
    def __init__(
        self, stack: Transactions, without: Iterable[str], beside: Iterable[Pod], nodes: Collection[Node]
    ) -> None:
        self._stack = stack
        self._ledger = stack.ledger
        # What was asked for, by UID.
        self.absent = dict.fromkeys(without)
        self._extra = {pod.uid: pod for pod in beside}
        self._nodes = nodes
        self._victims: list[Pod] = []
        # What has been done to that end.
        self._removed: dict[str, Pod] = {}
        self._added: dict[str, Pod] = {}
        self._unspent: list[Budget] = []
        self._overwritten: dict[str, Node | None] = {}

    def __enter__(self) -> Self:
        if self._nodes and self._stack.open:  # undoing it could free the slot of a pod that is hidden
            raise BrokenInvariant("only the outermost what-if may replace nodes")
        self._stack.open.append(self)
        try:
            self.redo()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.open.remove(self)
        self.undo()

    def remove(self, uid: str) -> None:
        self.absent[uid] = None
        self._extra.pop(uid, None)
        self._take_out(uid)

    def put_back(self, uid: str) -> None:
        self.absent.pop(uid, None)
        self._stack.on_hiding(uid)
        if pod := self._removed.pop(uid, None):
            self._take_out(uid)  # it may have been added somewhere else meanwhile
            self._ledger.add(pod)

    def evict(self, victims: Iterable[Pod]) -> None:
        """As `remove`, and each is charged to its disruption budgets."""
        for pod in victims:
            self._victims.append(pod)
            self._unspent += self._stack.budgets.spend([pod])
            self.remove(pod.uid)

    def add(self, pod: Pod) -> None:
        """A pod that counts on a node already stays where it is."""
        self._extra[pod.uid] = pod
        self._put_in(pod)

    def redo(self) -> None:
        for node in self._nodes:
            if (known := self._stack.nodes.get(node.name)) != node:
                self._overwritten.setdefault(node.name, known)
                self._stack.write_node(node.name, node)
        if self._victims:
            self._unspent = self._stack.budgets.spend(self._victims)
        for uid in self.absent:
            self._take_out(uid)
        for pod in self._extra.values():
            self._put_in(pod)

    def undo(self) -> None:
        while self._added:
            self._ledger.remove(self._added.popitem()[1])
        for pod in self._removed.values():
            self._ledger.add(pod)
        self._removed.clear()
        for uid in self.absent:
            self._stack.on_hiding(uid)
        while self._unspent:
            self._stack.budgets.put(self._unspent.pop())
        if self._overwritten:
            for name, known in self._overwritten.items():
                self._stack.write_node(name, known)
            self._overwritten.clear()

    def _take_out(self, uid: str) -> None:
        self._stack.on_hiding(uid)
        if pod := self._ledger.pods.get(uid):
            self._ledger.remove(pod)
            if not self._added.pop(uid, None):
                self._removed[uid] = pod

    def _put_in(self, pod: Pod) -> None:
        if self._stack.nodes.get(pod.node) and not self._ledger.pods.get(pod.uid):
            self._ledger.add(pod)
            self._added[pod.uid] = pod
