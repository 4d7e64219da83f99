"""Compares each stock score with the one that kube-scheduler logs for its plugin."""

from extender.kube.kinds import PODS
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.placement.cycle_state import CycleState
from extender.placement.scoring import resource_scores, stock_scores
from extender.placement.topology import pod_affinity
from tests.e2e.differential import random_clusters
from tests.e2e.differential.tally import Tally

COMPARED, VARIED = "compared", "varied"
# name: (plugin, its default weight, ours)
SCORES = {
    **dict.fromkeys(random_clusters.STRATEGIES, ("NodeResourcesFit", 1, resource_scores.resource_fit)),
    "BalancedAllocation": ("NodeResourcesBalancedAllocation", 1, resource_scores.balanced_allocation),
    "ImageLocality": ("ImageLocality", 1, stock_scores.image_locality),
    "TaintToleration": ("TaintToleration", 3, stock_scores.soft_taints),
    "NodeAffinity": ("NodeAffinity", 2, stock_scores.preferred_nodes),
    "InterPodAffinity": ("InterPodAffinity", 2, pod_affinity.preferred_terms),
    "PodTopologySpread: stated": ("PodTopologySpread", 2, stock_scores.stated_spread),
    "PodTopologySpread: default": ("PodTopologySpread", 2, stock_scores.default_spread),
}


def compare(upstream, seeds):
    """Disagreements are (score, description)."""
    tally = Tally()
    for seed in seeds:
        generated = random_clusters.for_scores(seed)
        cluster, attempts = upstream.play(generated, admits=True)
        for attempt in attempts:
            if not attempt.chosen:
                continue
            pod = attempt.pod
            policy = Policy.model_validate({"scoring": generated.scoring[pod["spec"]["schedulerName"]]})
            slots = cluster.nodes.slots_of(attempt.feasible)
            _compare_case(
                tally, seed, attempt, CycleState(cluster, policy, read_pod_info(pod, policy), slots)
            )
            # The scheduler counts the pod on its node from here on.
            metadata = pod["metadata"] | {"resourceVersion": ""}
            PODS.put(
                cluster, pod | {"metadata": metadata, "spec": pod["spec"] | {"nodeName": attempt.chosen}}
            )
    return tally


def _compare_case(tally, seed, attempt, state):
    tally.cases += 1
    spread = "stated" if "topologySpreadConstraints" in attempt.pod["spec"] else "default"
    applicable = {state.policy.scoring.strategy, f"PodTopologySpread: {spread}"}
    for name, (plugin, weight, score) in SCORES.items():
        if plugin in ("NodeResourcesFit", "PodTopologySpread") and name not in applicable:
            continue
        theirs = [attempt.scores[plugin].get(node) for node in attempt.feasible]
        varies, points = len(set(theirs)) > 1, score(state)
        ours = None if points is None else (points * weight).tolist()
        # A skipped plugin adds nothing to any node, and a constant does not change the order.
        agrees = not varies if ours is None else ours == [each or 0 for each in theirs]
        tally.counts[name, COMPARED] += ours is not None
        tally.counts[name, VARIED] += varies
        if not agrees:
            case = f"{name}, seed {seed}, {attempt.pod['metadata']['name']} on {attempt.feasible}"
            tally.disagreements.append((name, f"{case}: ours {ours}, theirs {theirs}"))
