"""kube-scheduler's resource scores. It cannot share a card, so a share is given the tightest one."""

from dataclasses import replace

from extender.cluster.state import Cluster
from extender.model.nodes import read_node
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.policy import Policy, ScoredResource, Scoring
from extender.placement.cycle_state import CycleState
from extender.placement.scoring.resource_scores import balanced_allocation, resource_fit
from extender.simulate.objects import GPU, node_object, pod_object
from extender.simulate.placer import Placer
from extender.simulate.workload import CARD, PodType, Spot, Workload


class Stock(Placer):
    scoring = Scoring()

    def __init__(self, workload: Workload, policy: Policy, seed: int) -> None:
        super().__init__(workload, policy, seed)
        self._policy = Policy(scoring=self.scoring)
        self._cluster = Cluster()
        # GPUs are listed in thousandths, so that a share weighs what it takes.
        for machine in workload.machines:
            self._cluster.set_node(
                read_node(node_object(machine._replace(cards=machine.cards * CARD), False))
            )
        self._names = [machine.name for machine in workload.machines]
        self._slots = self._cluster.nodes.slots_of(self._names)
        self._parsed: dict[PodType, PodInfo] = {}

    def remove(self, uid: str, pod_type: PodType, spot: Spot) -> None:
        super().remove(uid, pod_type, spot)
        self._cluster.remove_pod(uid)

    def _choose(self, uid: str, pod_type: PodType) -> Spot | None:
        if not len(fitting := self.floor.fitting(pod_type)):
            return None
        if pod_type not in self._parsed:
            in_thousandths = pod_type._replace(cards=pod_type.gpu_milli, per_card=CARD)
            self._parsed[pod_type] = read_pod_info(pod_object(uid, in_thousandths), self._policy)
        state = CycleState(self._cluster, self._policy, self._parsed[pod_type], self._slots[fitting])
        points = resource_fit(state)
        if (balance := balanced_allocation(state)) is not None:
            points += balance
        machine = self._any_best(fitting, points)
        self._cluster.set_pod(replace(state.pod_info.pod, uid=uid, node=self._names[machine]))
        return self.floor.tightest(pod_type, machine)


class MostAllocated(Stock):
    scoring = Scoring(
        strategy="MostAllocated", resources=(*Scoring().resources, ScoredResource(name=GPU, weight=5))
    )
