"""kube-scheduler's resource scores. It cannot share a card, so a share is given the tightest one."""

from dataclasses import replace

from extender.cluster.state import Cluster
from extender.model.nodes import read_node
from extender.model.pod.info import Incoming, read_incoming
from extender.model.policy import Policy, ScoredResource, Scoring
from extender.placement.cycle_state import Question
from extender.placement.scoring.resource_scores import balanced_allocation, resource_fit
from extender.simulate.objects import GPU, node_object, pod_object
from extender.simulate.placer import Placer
from extender.simulate.workload import CARD, Shape, Spot, Workload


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
        self._parsed: dict[Shape, Incoming] = {}

    def remove(self, uid: str, shape: Shape, spot: Spot) -> None:
        super().remove(uid, shape, spot)
        self._cluster.remove_pod(uid)

    def _choose(self, uid: str, shape: Shape) -> Spot | None:
        if not len(fitting := self.floor.fitting(shape)):
            return None
        if shape not in self._parsed:
            in_thousandths = shape._replace(cards=shape.gpu_milli, per_card=CARD)
            self._parsed[shape] = read_incoming(pod_object(uid, in_thousandths), self._policy)
        question = Question(self._cluster, self._policy, self._parsed[shape], self._slots[fitting])
        points = resource_fit(question)
        if (balance := balanced_allocation(question)) is not None:
            points += balance
        machine = self._any_best(fitting, points)
        self._cluster.set_pod(replace(question.incoming.pod, uid=uid, node=self._names[machine]))
        return self.floor.tightest(shape, machine)


class MostAllocated(Stock):
    scoring = Scoring(
        strategy="MostAllocated", resources=(*Scoring().resources, ScoredResource(name=GPU, weight=5))
    )
