"""Compares feasible sets, and counts what decided them.

The counts come from our own rules. Since the verdicts equal kube-scheduler's, a rule or field
that is counted could not have been left out without a disagreement.
"""

import re
from functools import partial

from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.model.workloads.pods import new_pod
from extender.placement import rules
from extender.placement.cycle_state import CycleState
from extender.placement.engine import Engine
from tests.e2e.differential import random_clusters
from tests.e2e.differential.rewriting import rewritten, without_field
from tests.e2e.differential.tally import Tally

MIXED = "both passing and failing nodes"
NOT_EVALUATED = "refused as not evaluated"
FIRST_OF_GROUP = "first pod of a self-affine group"
# By a pattern for the reason.
CAUSES = {
    "NodeUnschedulable": "were unschedulable",
    "NodeResourcesFit: CPU, memory": "Insufficient (cpu|memory)",
    "NodeResourcesFit: other resources": "Insufficient (?!cpu|memory)",
    "NodeResourcesFit: pod count": "Too many pods",
    "NodePorts": "free ports",
    "NodeAffinity": "Pod's node affinity",
    "TaintToleration": "untolerated taint",
    "PodTopologySpread: skew": "spread constraints$",
    "PodTopologySpread: missing label": "missing required label",
    "InterPodAffinity: affinity": "match pod affinity",
    "InterPodAffinity: anti-affinity": "match pod anti-affinity",
    "InterPodAffinity: existing pods' anti-affinity": "existing pods anti-affinity",
    "VolumeBinding: node affinity": "PersistentVolume's node affinity",
    "VolumeBinding: WaitForFirstConsumer": "volumes to bind",
    "VolumeZone": "volume zone",
    "NodeVolumeLimits": "max volume count",
    "VolumeRestrictions: ReadWriteOncePod": "ReadWriteOncePod",
}
_ALWAYS_TRUE = {"key": "no-such-label", "operator": "DoesNotExist"}


def _without_operator(operator, spec):
    def disarm(part):
        on_node_label = part.get("key") in random_clusters.NODE_LABELS
        return _ALWAYS_TRUE if on_node_label and part.get("operator") == operator else part

    return rewritten(spec, disarm)


def _without_match_fields(spec):
    def disarm(term):
        if "matchFields" not in term:
            return term
        return {"matchExpressions": [_ALWAYS_TRUE, *term.get("matchExpressions", ())]}

    return rewritten(spec, disarm)


_FIELDS = (
    *("initContainers", "restartPolicy", "overhead", "hostIP", "protocol", "tolerations", "nodeSelector"),
    *("maxSkew", "minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy", "matchLabelKeys"),
    *("namespaces", "namespaceSelector"),
)
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
# A detail decides a case if the verdict changes when it is taken out of the pod.
_REMOVALS = {
    **{field: partial(without_field, field) for field in _FIELDS},
    **{operator: partial(_without_operator, operator) for operator in _OPERATORS},
    "matchFields": _without_match_fields,
}
DETAILS = (*_REMOVALS, FIRST_OF_GROUP)


def compare(upstream, seeds):
    tally = Tally()
    for seed in seeds:
        cluster, attempts = upstream.play(random_clusters.for_filters(seed))
        engine = Engine(cluster, Policy(), offline=True)
        for attempt in attempts:
            reasons = _reasons(engine, attempt.pod)
            if any("not evaluate" in reason for found in reasons.values() for reason in found):
                tally.counts[NOT_EVALUATED] += 1
                continue
            ours = _passing(engine, attempt.pod)
            tally.cases += 1
            tally.counts[MIXED] += 0 < len(ours) < len(reasons)
            tally.counts.update(_sole_causes(reasons))
            tally.counts.update(_deciding_details(engine, attempt.manifest))
            if differing := ours.symmetric_difference(attempt.feasible):
                views = {node: reasons[node] or "passes" for node in sorted(differing)}
                tally.disagreements.append(f"filter seed {seed}: ours {views}, theirs {attempt.outcome}")
            elif _passing(engine, new_pod(attempt.manifest)) != ours:
                tally.disagreements.append(f"filter seed {seed}, only as a manifest: {attempt.outcome}")
    return tally


def _passing(engine, pod):
    nodes = engine.cluster.nodes
    verdict = engine.filter(read_pod_info(pod, engine.policy), nodes.all_slots(), rules.ALL)
    return {nodes.names[slot] for slot in nodes.all_slots()[verdict.passing]}


def _reasons(engine, pod):
    """Every reason for each node, where a verdict keeps only one."""
    nodes = engine.cluster.nodes
    state = CycleState(engine.cluster, engine.policy, read_pod_info(pod, engine.policy), nodes.all_slots())
    reasons = {node.name: set() for node in nodes}
    for rule in rules.ALL:
        for refusal, refused in rule(state):
            for slot in state.slots[refused]:
                reasons[nodes.names[slot]].add(refusal.reason)
    return reasons


def _sole_causes(reasons):
    return {
        cause
        for cause, pattern in CAUSES.items()
        for found in reasons.values()
        if found and all(re.search(pattern, reason) for reason in found)
    }


def _deciding_details(engine, pod):
    passing = _passing(engine, pod)
    for detail, remove in _REMOVALS.items():
        spec = remove(pod["spec"])
        if spec != pod["spec"] and _passing(engine, pod | {"spec": spec}) != passing:
            yield detail
    labels = pod["metadata"]["labels"]
    if passing and "group" in labels:
        outsider = pod | {"metadata": pod["metadata"] | {"labels": labels | {"group": "other"}}}
        if not _passing(engine, outsider):
            yield FIRST_OF_GROUP
