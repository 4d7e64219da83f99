"""The placement engine with shared GPUs on, over a cache that the test fills directly."""

from extender.cluster.state import Cluster
from extender.kube.catalog_kinds import FOR_DEVICES, FOR_TOOLS
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.placement import rules
from extender.placement.engine import Engine
from tests.harness.builders import with_uid
from tests.harness.share_builders import ALLOCATED

_KINDS = {kind.name: kind for kind in FOR_TOOLS}


def put(cluster, raw):
    """Stores the object in the cache, as its watch would."""
    _KINDS[raw["kind"]].put(cluster, with_uid(raw))
    if raw["kind"] == "ResourceSlice":  # so this cluster has DRA, and we may read it
        for kind in FOR_DEVICES:
            kind.mark_listed(cluster)


def drop(cluster, raw):
    kind = _KINDS[raw["kind"]]
    kind.drop(cluster, kind.key(with_uid(raw)["metadata"]))


class InProcessEngine:
    def __init__(self, *objects, pool=()):
        self.cluster = Cluster(pool, shared_gpus=True)
        self.cluster.knows_pods = True
        self.engine = Engine(self.cluster, Policy(), offline=True)
        self.add(*objects)

    def add(self, *objects):
        for raw in objects:
            put(self.cluster, raw)

    def read(self, pod):
        return read_pod_info(with_uid(pod), self.engine.policy)

    def refusal(self, pod, node="a"):
        return self.engine.refusal_on(self.read(pod), node)

    def outcome(self, pod, node="a"):
        refusal = self.refusal(pod, node)
        return "fits" if refusal is None else "full" if refusal.resolvable else "never"

    def device_list(self, pod, node="a"):
        shares = self.engine.placed_on(self.read(pod), node).shares
        return shares and shares.device_list

    def cards(self, pod, node="a"):
        return sorted(use.card for use in self.engine.placed_on(self.read(pod), node).shares.uses)

    def best(self, pod):
        """Every node that ties for the top score."""
        pod_info, slots = self.read(pod), self.cluster.nodes.all_slots()
        slots = slots[self.engine.filter(pod_info, slots, rules.WITHOUT_VOLUMES).passing]
        totals = self.engine.score(pod_info, slots)
        return {self.cluster.nodes.names[slot] for slot in slots[totals == totals.max()]}

    def start(self, pod, node):
        """Adds and returns the pod as the watch would show it after a bind."""
        marks = {ALLOCATED: text} if (text := self.device_list(pod, node)) else {}
        metadata = pod["metadata"] | {"annotations": pod["metadata"]["annotations"] | marks}
        bound = pod | {"metadata": metadata, "spec": pod["spec"] | {"nodeName": node}}
        self.add(bound)
        return bound
