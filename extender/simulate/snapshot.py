"""A saved cluster as a workload: its nodes emptied, and its running and pending pods to place again."""

from itertools import compress
from pathlib import Path
from statistics import median_low

from extender.cluster.devices.updates import end_pod
from extender.cluster.state import Cluster
from extender.kube.catalog_kinds import warn_of_unread_devices
from extender.kube.snapshot import MAX_SNAPSHOT_MIB, load_objects
from extender.model.errors import InvalidInput, excerpt, located
from extender.model.gpu.card_labels import card_labels
from extender.model.gpu.sources import card_of
from extender.model.gpu.vendors import vendor_of
from extender.model.nodes import Node
from extender.model.parsing.documents import MIB, Json, read_documents
from extender.model.parsing.objects import objects_in
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import Pod, belongs_to_its_node, read_pod
from extender.model.policy import Policy
from extender.placement.devices import card_fit
from extender.placement.devices.claim_fit import claimed_devices
from extender.placement.engine import Engine
from extender.placement.filters import gpu_rules, stock_rules
from extender.simulate.workload import CARD, MAX_CARDS, Machine, PodType, Request, Workload

# What a pod asks of a node however full it is. The replay keeps this as a list of GPU models.
_STANDING_RULES = (
    stock_rules.taints,
    stock_rules.node_affinity,
    gpu_rules.gpus_in_all,
    gpu_rules.separate_cards,
    gpu_rules.card_requirements,
    card_fit.shared_cards,
    claimed_devices,
)
_NO_GPU, _UNLABELLED = "no-gpu", "unlabelled"


def read_snapshot(path: Path, policy: Policy) -> Workload:
    documents = read_documents(path, MAX_SNAPSHOT_MIB)
    engine = Engine(Cluster(shared_gpus=True), policy, offline=True)
    with located(path):
        objects = load_objects(engine.cluster, objects_in(documents))
        warn_of_unread_devices(engine.cluster)
        machines = [_machine(engine, node) for node in engine.cluster.nodes if not node.unschedulable]
        if not machines:
            raise InvalidInput("holds no schedulable Node; save it with `kubectl get nodes,pods -A -o yaml`")
        pods = [raw for (kind, _, _), raw in objects.items() if kind == "Pod" and _is_replayed(read_pod(raw))]
        return Workload(machines, _requests(engine, machines, pods))


def _is_replayed(pod: Pod) -> bool:
    return not (pod.finished or pod.terminating or belongs_to_its_node(pod))


def _machine(engine: Engine, node: Node) -> Machine:
    cluster, settings = engine.cluster, engine.policy.gpu
    staying = [
        pod for pod in cluster.assumed.pods_on(cluster.nodes.slot_of(node.name)) if belongs_to_its_node(pod)
    ]

    def room(resource: str) -> int:
        return max(node.allocatable.get(resource, 0) - sum(pod.demand.get(resource, 0) for pod in staying), 0)

    if node.cards:
        models = "+".join(sorted({card.model for card in node.cards})) or _UNLABELLED
        return Machine(
            node.name, room("cpu"), room("memory") // MIB, sum(c.usable for c in node.cards), models
        )
    gpus = [name for name in node.allocatable if room(name) and vendor_of(name, settings.resources)]
    if (cards := sum(map(room, gpus))) > MAX_CARDS:
        raise InvalidInput(f"Node {excerpt(node.name)} lists {cards} GPUs, above the limit of {MAX_CARDS}")
    model = _NO_GPU
    if gpus:
        model = "+".join(card_of(node, gpus[0], card_labels(gpus[0], settings), False).models) or _UNLABELLED
    return Machine(node.name, room("cpu"), room("memory") // MIB, cards, model)


def _requests(engine: Engine, machines: list[Machine], pods: list[Json]) -> list[Request]:
    nodes = engine.cluster.nodes
    slots = nodes.slots_of([machine.name for machine in machines])
    card_sizes = {node.name: max(card.memory for card in node.cards) for node in nodes if node.cards}
    usual_size = median_low(card_sizes.values() or [0])
    waiting = sorted((read_pod_info(raw, engine.policy) for raw in pods), key=lambda each: each.pod.since)
    for pod_info in waiting:
        end_pod(engine.cluster, pod_info.pod.uid)
    requests = []
    for pod_info in waiting:
        passing = engine.filter(pod_info, slots, _STANDING_RULES).passing
        pod_type = _pod_type(pod_info, card_sizes.get(pod_info.pod.node, usual_size))
        large_enough = {machine.model for machine in machines if machine.cards >= pod_type.cards}
        accepted = {machine.model for machine in compress(machines, passing)}
        if not accepted >= large_enough:
            pod_type = pod_type._replace(models=tuple(sorted(accepted)) or ("none-of-these",))
        requests.append(Request(pod_info.pod.full_name, pod_type))
    return requests


def _pod_type(pod_info: PodInfo, card_mib: int) -> PodType:
    """A share of one card keeps its part of a card of `card_mib`. Any other request takes whole cards."""
    demand, cards = pod_info.pod.demand, sum(pod_info.gpus.values()) or int(bool(pod_info.gpus))
    per_card = CARD if cards else 0
    if cards == 1 and card_mib and pod_info.pod.gpu_request:
        size = pod_info.pod.gpu_request.size
        memory = -(-size.card_memory * CARD // card_mib) or size.card_percent * CARD // 100 or CARD
        per_card = min(max(memory, size.card_cores * CARD // 100), CARD)
    return PodType(demand.get("cpu", 0), -(-demand.get("memory", 0) // MIB), cards, per_card)
