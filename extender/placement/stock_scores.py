"""kube-scheduler's own scores, 0 to 100. Ours outweighs them, so it has to carry them."""

import numpy as np

from extender.cluster.arrays import Ints, zeros
from extender.model.demand import SCORED
from extender.model.pods import CONTROLLER
from extender.model.selectors import equal_to
from extender.model.spread import Constraint
from extender.model.taints import SOFT_EFFECTS
from extender.placement.native_spread import HOSTNAME, soft_spread
from extender.placement.node_match import matches_term, untolerated_count
from extender.placement.question import Question

_DEFAULT_SKEWS = {HOSTNAME: 3, "topology.kubernetes.io/zone": 5}


def soft_taints(question: Question) -> Ints | None:
    count = untolerated_count(question.cluster.nodes, question.incoming, SOFT_EFFECTS, question.slots)
    return 100 - _share_of_highest(count) if np.count_nonzero(count) else None


def preferred_nodes(question: Question) -> Ints | None:
    if not question.incoming.preferred_terms:
        return None
    weights = zeros(len(question.slots))
    for weight, term in question.incoming.preferred_terms:
        weights += weight * matches_term(question.cluster.nodes, term, question.slots)
    return _share_of_highest(weights)


def stated_spread(question: Question) -> Ints | None:
    constraints = [constraint for constraint in question.incoming.constraints if not constraint.hard]
    return soft_spread(question, constraints) if constraints else None


def default_spread(question: Question) -> Ints | None:
    """A controller's pods spread over nodes and zones when they state no constraint of their own."""
    controller = question.incoming.pod.labels.get(CONTROLLER)
    if question.incoming.constraints or not controller:
        return None
    selector = equal_to({CONTROLLER: controller})
    constraints = [Constraint(key, skew, selector) for key, skew in _DEFAULT_SKEWS.items()]
    return soft_spread(question, constraints, needs_all_keys=False)


def least_allocated(question: Question) -> Ints:
    """The mean share of CPU and memory left free. Leaving 5 of 8 CPUs and 22 of 32Gi: (62 + 68) / 2 = 65."""
    total, listed = zeros(len(question.slots)), zeros(len(question.slots))
    for resource, scored in SCORED.items():
        allocatable = question.allocatable(resource)
        free = allocatable - question.requested(scored) - question.incoming.pod.demand.get(scored, 0)
        total += np.maximum(free, 0) * 100 // np.maximum(allocatable, 1)
        listed += allocatable > 0
    return total // np.maximum(listed, 1)


def fewest_pods(question: Question) -> Ints:
    """Tells apart large nodes, on which one small pod does not move a whole percent."""
    return 100 - _share_of_highest(question.requested("pods"))


def _share_of_highest(values: Ints) -> Ints:
    return values * 100 // max(int(values.max()), 1)
