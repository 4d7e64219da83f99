"""kube-scheduler's own node rules. Behind a live scheduler they have already been applied."""

from extender.model.demand import SCORED
from extender.model.taints import HARD_EFFECTS, Taint, untolerated
from extender.placement.node_match import matches_required_affinity, untolerated_count
from extender.placement.question import Question, Refusal, Refusals

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


def cordons(question: Question) -> Refusals:
    if untolerated([_CORDON], question.incoming.tolerations, HARD_EFFECTS):
        cordoned = question.cluster.nodes.trait("cordoned", lambda node: node.unschedulable or None)
        yield Refusal("node(s) were unschedulable"), cordoned.has_value(question.slots)


def taints(question: Question) -> Refusals:
    count = untolerated_count(question.cluster.nodes, question.incoming, HARD_EFFECTS, question.slots)
    yield Refusal("node(s) had untolerated taint(s)"), count > 0


def node_affinity(question: Question) -> Refusals:
    matched = matches_required_affinity(question.cluster.nodes, question.incoming, question.slots)
    yield Refusal("node(s) didn't match Pod's node affinity/selector"), ~matched


def resources(question: Question) -> Refusals:
    """Everything but GPUs, which have rules of their own."""
    for resource, amount in question.incoming.pod.demand.items():
        if amount and resource not in SCORED.values() and resource not in question.incoming.gpus:
            reason = "Too many pods" if resource == "pods" else f"Insufficient {resource}"
            allocatable = question.allocatable(resource)
            yield Refusal(reason), allocatable < amount
            yield Refusal(reason, curable=True), allocatable - question.requested(resource) < amount
