"""What draining some nodes would do to the pods on them, and to those pods' jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from extender.cluster.devices.updates import end_pod
from extender.cluster.state import Cluster
from extender.kube.kinds import NODES, PODS, MirroredKind
from extender.model.errors import InvalidInput, excerpt
from extender.model.gpu.vendors import count_gpus
from extender.model.jobs import JobKey, short_name
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.pod.record import CONTROLLER, Pod, belongs_to_its_node
from extender.model.selectors import Selector, matches
from extender.model.workloads.pods import new_pod
from extender.placement.engine import Engine


@dataclass
class BrokenJob:
    job: str
    running: int  # its pods before the drain
    evicted: int
    replaced: int  # of those, the ones whose replacement finds a node
    gpus_elsewhere: int  # of its other pods, which idle or restart


@dataclass
class TightBudget:
    budget: str
    allowed: int
    evicted: int


@dataclass
class Drained:
    nodes: list[str]
    moved: int
    waiting: int
    lost: list[str]  # pods that nothing would make again
    budgets: list[TightBudget]
    broken_jobs: list[BrokenJob]
    unevictable: list[str]  # under several budgets, which the eviction API refuses
    local_data: list[str]  # with an emptyDir


class Drain:
    """Is shown the cluster as it is read, since a replacement needs more of a pod than the cluster keeps."""

    def __init__(self, names: Sequence[str], selector: Selector | None) -> None:
        self._names, self._selector = names, selector
        self._raw: dict[str, Json] = {}
        self._chosen: set[str] = set(names)
        self._seen: set[str] = set()
        self._jobs: dict[JobKey, list[Pod]] = defaultdict(list)
        self._nodes: list[str] = []
        self.evicted: dict[str, Pod] = {}  # by the UID of the replacement
        self._lost: list[Pod] = []
        self._budgets: list[TightBudget] = []
        self._unevictable: list[str] = []
        self._local_data: list[str] = []

    def witness(self, kind: MirroredKind, raw: Json) -> None:
        """A snapshot may list a pod before its node."""
        if kind is PODS and (node := raw.get("spec", {}).get("nodeName")):
            if node in self._chosen or (self._selector is not None and node not in self._seen):
                self._raw[str(PODS.key(raw["metadata"]))] = conform(raw, object_schema.POD, "Pod")
        elif kind is NODES:
            self._seen.add(name := raw["metadata"]["name"])
            if self._selector is not None and matches(self._selector, raw["metadata"].get("labels", {})):
                self._chosen.add(name)

    def carry_out(self, cluster: Cluster) -> list[Json]:
        """Cordons the nodes and ends their pods. Gives the replacements that controllers would make."""
        if unknown := [name for name in self._names if name not in self._seen]:
            raise InvalidInput(f"--drain: there is no node {excerpt(unknown[0], 253)}")
        nodes = [node for node in cluster.nodes if node.name in self._chosen]
        if not nodes:
            raise InvalidInput("no node to drain: none matches, or they are outside the release's node pool")
        self._nodes = sorted(node.name for node in nodes)
        running = [pod for pod in cluster.pods.values() if pod.node and not pod.terminating]
        for pod in running:
            if pod.job:
                self._jobs[pod.job].append(pod)
        leaving = [pod for pod in running if pod.node in self._chosen and not belongs_to_its_node(pod)]
        self._budgets = list(_tight_budgets(cluster, leaving))
        self._unevictable = sorted(
            pod.full_name for pod in leaving if len(cluster.budgets.selecting(pod)) > 1
        )
        self._local_data = sorted(pod.full_name for pod in leaving if _has_empty_dir(self._raw[pod.uid]))
        cluster.budgets.spend(leaving)
        for node in nodes:
            cluster.set_node(replace(node, unschedulable=True))
        replacements = []
        for pod in leaving:
            end_pod(cluster, pod.uid)
            if CONTROLLER in pod.labels:
                replacements.append(replacement := _replacement(self._raw[pod.uid]))
                self.evicted[replacement["metadata"]["uid"]] = pod
            else:
                self._lost.append(pod)
        return replacements

    def result(self, engine: Engine, nodes: Mapping[str, str | None], victims: Iterable[Pod]) -> Drained:
        """`nodes` says where each replacement went. `victims` were preempted to make room for them."""
        gone = {pod.uid for pod in (*self.evicted.values(), *self._lost, *victims)}
        replaced = {pod.uid for uid, pod in self.evicted.items() if nodes.get(uid)}
        broken = []
        for (namespace, name), members in sorted(self._jobs.items()):
            if lost := [pod for pod in members if pod.uid in gone]:
                counts = len(members), len(lost), sum(pod.uid in replaced for pod in lost)
                gpus = sum(_gpus(engine, pod) for pod in members if pod.uid not in gone)
                broken.append(BrokenJob(f"{namespace}/{short_name(name)}", *counts, gpus))
        lost_names = sorted(pod.full_name for pod in self._lost)
        waiting = len(self.evicted) - len(replaced)
        return Drained(
            self._nodes,
            len(replaced),
            waiting,
            lost_names,
            self._budgets,
            broken,
            self._unevictable,
            self._local_data,
        )


def _replacement(raw: Json) -> Json:
    return new_pod(raw | {"spec": {key: value for key, value in raw["spec"].items() if key != "nodeName"}})


def _has_empty_dir(raw: Json) -> bool:
    return any("emptyDir" in volume for volume in raw["spec"].get("volumes", ()))


def _tight_budgets(cluster: Cluster, leaving: Iterable[Pod]) -> Iterator[TightBudget]:
    charges = Counter(budget for pod in leaving for budget in cluster.budgets.charged_for(pod))
    for budget, evicted in charges.items():
        if evicted > budget.allowed:
            yield TightBudget(f"{budget.namespace}/{budget.name}", max(budget.allowed, 0), evicted)


def _gpus(engine: Engine, pod: Pod) -> int:
    return count_gpus(pod.demand, engine.policy.gpu.resources)
