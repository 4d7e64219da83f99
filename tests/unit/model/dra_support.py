"""Our verdict on a pod's claims, by the stock rules."""

from extender.placement import rules
from tests.harness import dra_builders as dra
from tests.harness.builders import node, pod
from tests.harness.in_process.engine import InProcessEngine


def node_with(*objects, classes=None):
    """A cluster of the node `a`, with the vendors' classes."""
    return InProcessEngine(node("a"), *(classes or dra.device_classes()), *objects)


def refusal_of(cluster, *claims, built=None):
    """For a pod that names these claims."""
    built = built or pod("asking")
    cluster.add(*claims)
    for claim in claims:
        built = dra.claiming(built, claim=claim)
    return cluster.engine.refusal_on(cluster.read(built), "a", rules.STOCK)


def fits(cluster, *claims, built=None):
    """None if they were not evaluated."""
    refusal = refusal_of(cluster, *claims, built=built)
    return None if refusal and refusal.unevaluated else refusal is None
