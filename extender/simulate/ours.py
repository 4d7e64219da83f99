"""kube-extender's own engine, under the limits that it has behind kube-scheduler."""

from dataclasses import replace

from extender.cluster.state import Cluster
from extender.model.nodes import read_node
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.policy import Policy
from extender.placement import rules
from extender.placement.engine import Engine
from extender.placement.scoring import scores
from extender.simulate.objects import node_object, pod_object
from extender.simulate.placer import Placer
from extender.simulate.workload import PodType, Spot, Workload


class Ours(Placer):
    def __init__(self, workload: Workload, policy: Policy, seed: int) -> None:
        super().__init__(workload, policy, seed)
        shared = workload.has_shares
        self._cluster = Cluster(shared_gpus=shared)
        self._engine = Engine(self._cluster, policy, offline=True)
        for machine in workload.machines:
            self._cluster.set_node(read_node(node_object(machine, shared)))
        self._cluster.knows_pods = True
        self._shared_models = {machine.model for machine in workload.machines if shared}
        self._positions = {machine.name: position for position, machine in enumerate(workload.machines)}
        self._parsed: dict[PodType, PodInfo] = {}

    def remove(self, uid: str, pod_type: PodType, spot: Spot) -> None:
        super().remove(uid, pod_type, spot)
        self._cluster.remove_pod(uid)

    def _choose(self, uid: str, pod_type: PodType) -> Spot | None:
        pod_info = self._pod_info(uid, pod_type)
        if not (name := self._best_node(pod_info)):
            return None
        placed = self._engine.placed_on(pod_info, name)
        self._cluster.set_pod(placed)
        node = self._cluster.nodes.get(name)
        if not (node and placed.shares):
            return self.floor.tightest(pod_type, self._positions[name])  # the kubelet's choice
        ids = [card.id for card in node.cards]
        return Spot(self._positions[name], tuple(sorted(ids.index(use[0]) for use in placed.shares.uses)))

    def _best_node(self, pod_info: PodInfo) -> str | None:
        nodes = self._cluster.nodes
        slots = nodes.all_slots()
        feasible = slots[self._engine.filter(pod_info, slots, rules.WITHOUT_VOLUMES).passing]
        if not len(feasible):
            return None
        self._dice.shuffle(feasible)  # kube-scheduler's parallel filter offers them in no fixed order
        totals = self._engine.score(pod_info, feasible) if len(feasible) > 1 else None
        if totals is None:
            return nodes.names[int(feasible[0])]
        return nodes.names[self._any_best(feasible, scores.levels(totals, single_winner=True))]

    def _pod_info(self, uid: str, pod_type: PodType) -> PodInfo:
        if pod_type not in self._parsed:
            raw = pod_object(uid, pod_type, self._shared_models)
            self._parsed[pod_type] = read_pod_info(raw, self._engine.policy)
        parsed = self._parsed[pod_type]
        return replace(parsed, pod=replace(parsed.pod, uid=uid, name=uid))
