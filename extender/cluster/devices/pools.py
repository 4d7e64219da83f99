"""ResourceSlices, put together into an inventory for each node."""

from collections.abc import Iterable
from typing import TypeAlias

from extender.model.dra.inventory import Inventory
from extender.model.dra.slices import PoolKey, Slice
from extender.model.dra.taint_rules import TaintRule, with_taints

DeviceKey: TypeAlias = tuple[str, str, str]  # driver, pool and name
_NO_NODE = ""


class Pools:
    def __init__(self) -> None:
        self.attribute_names = frozenset[str]()  # of every device that has been seen
        self._by_pool: dict[PoolKey, dict[str, Slice]] = {}
        self._by_node: dict[str, dict[str, Slice]] = {}
        self._newest: dict[PoolKey, tuple[int, bool]] = {}  # its generation, and whether that is complete
        self._inventories: dict[str, Inventory] = {}
        self._node_of: dict[DeviceKey, str] = {}
        self._taint_rules: list[TaintRule] = []

    def inventory(self, node: str) -> Inventory | None:
        return self._inventories.get(node)

    @property
    def unattached(self) -> Inventory | None:
        """The devices that are not tied to one node."""
        if _NO_NODE in self._by_node and _NO_NODE not in self._inventories:
            self._gather(_NO_NODE)
        return self.inventory(_NO_NODE)

    def nodes_with(self, devices: Iterable[DeviceKey]) -> set[str]:
        return set(filter(None, map(self._node_of.get, devices)))

    def replace(self, name: str, old: Slice | None, new: Slice | None) -> set[str]:
        """Returns the nodes whose devices may have changed."""
        if old:
            del self._by_pool[old.pool][name], self._by_node[old.node][name]
        if new:
            self._by_pool.setdefault(new.pool, {})[name] = new
            self._by_node.setdefault(new.node, {})[name] = new
            self.attribute_names = self.attribute_names.union(*(each.attributes for each in new.devices))
        nodes = {each.node for each in (old, new) if each}
        for pool in {each.pool for each in (old, new) if each}:
            if self._newest.get(pool) != self._renew(pool):
                nodes.update(each.node for each in self._by_pool.get(pool, {}).values())
        return self._gather_again(nodes)

    def set_taint_rules(self, rules: list[TaintRule]) -> set[str]:
        """Returns the nodes whose devices have changed."""
        changed, self._taint_rules = set(rules) ^ set(self._taint_rules), rules
        slices = (each for by_name in self._by_node.values() for each in by_name.values() if changed)
        return self._gather_again({each.node for each in slices if with_taints(each, changed) != each})

    def _gather_again(self, nodes: set[str]) -> set[str]:
        for node in nodes:
            self._forget(node)
        # There may be very many devices with no node, so those are gathered only on demand.
        for node in (nodes := nodes - {_NO_NODE}):
            self._gather(node)
        return nodes

    def _renew(self, pool: PoolKey) -> tuple[int, bool] | None:
        if not (slices := self._by_pool[pool].values()):
            del self._by_pool[pool], self._newest[pool]
            return None
        generation = max(each.generation for each in slices)
        current = [each for each in slices if each.generation == generation]
        self._newest[pool] = generation, len(current) == current[0].slices_in_pool
        return self._newest[pool]

    def _forget(self, node: str) -> None:
        if not self._by_node[node]:
            del self._by_node[node]
        for device in old.positions if (old := self._inventories.pop(node, None)) else ():
            self._node_of.pop(device, None)

    def _gather(self, node: str) -> None:
        by_name = sorted(self._by_node.get(node, {}).items(), key=lambda each: (each[1].pool, each[0]))
        if current := [each for _, each in by_name if each.generation == self._newest[each.pool][0]]:
            complete = all(self._newest[each.pool][1] for each in current)
            self._inventories[node] = inventory = Inventory(
                [with_taints(each, self._taint_rules) for each in current], complete
            )
            self._node_of.update(dict.fromkeys(inventory.positions, node))
