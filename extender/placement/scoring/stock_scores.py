"""kube-scheduler's own scores, 0 to 100. Ours outweighs them, so it has to carry them."""

from functools import partial

import numpy as np

from extender.cluster.arrays import Ints, zeros
from extender.model.nodes import Node
from extender.model.parsing.documents import MIB
from extender.model.pod.record import CONTROLLER
from extender.model.pod.spread_constraints import Constraint
from extender.model.selectors import equal_to
from extender.model.taints import SOFT_EFFECTS
from extender.placement.cycle_state import Question
from extender.placement.filters.node_match import matched_weights, untolerated_count
from extender.placement.topology.native_spread import HOSTNAME, soft_spread

_DEFAULT_SKEWS = {HOSTNAME: 3, "topology.kubernetes.io/zone": 5}
_REPLICATING_CONTROLLERS = ("ReplicaSet/", "ReplicationController/", "StatefulSet/")
_SMALL_IMAGE = 23 * MIB
_LARGE_IMAGE = 1000 * MIB
# The first use of each image costs a walk over the nodes.
_MAX_IMAGES_SCORED = 32


def soft_taints(question: Question) -> Ints | None:
    count = untolerated_count(question.cluster.nodes, question.incoming, SOFT_EFFECTS, question.slots)
    return 100 - _share_of_highest(count) if np.count_nonzero(count) else None


def preferred_nodes(question: Question) -> Ints | None:
    return _share_of_highest(preferred_weights(question)) if question.incoming.preferred_terms else None


def preferred_weights(question: Question) -> Ints:
    return matched_weights(question.cluster.nodes, question.incoming.preferred_terms, question.slots)


def stated_spread(question: Question) -> Ints | None:
    constraints = [constraint for constraint in question.incoming.constraints if not constraint.hard]
    return soft_spread(question, constraints) if constraints else None


def default_spread(question: Question) -> Ints | None:
    """Pods of one Service or replicated set spread over nodes and zones, unless they state a constraint."""
    pod = question.incoming.pod
    if question.incoming.constraints:
        return None
    controller = pod.labels.get(CONTROLLER, "")
    peers = {CONTROLLER: controller} if controller.startswith(_REPLICATING_CONTROLLERS) else {}
    for selector in question.cluster.catalog.service_selectors.within(pod.namespace).values():
        if selector.items() <= pod.labels.items():
            peers.update(selector)
    constraints = [Constraint(key, skew, equal_to(peers)) for key, skew in _DEFAULT_SKEWS.items()]
    return soft_spread(question, constraints, needs_all_keys=False) if peers else None


def image_locality(question: Question) -> Ints | None:
    """The bytes that the node already has. An image counts by the share of nodes that have it."""
    nodes, images = question.cluster.nodes, question.incoming.images
    held = zeros(len(question.slots))
    for image in [each for each in images if each in nodes.image_holders][:_MAX_IMAGES_SCORED]:
        share = nodes.image_holders[image] / int(np.count_nonzero(nodes.present))
        sizes = nodes.trait(("image", image), partial(_image_size, image))
        held += (sizes.numbers(lambda size: size or 0, question.slots) * share).astype(np.int64)
    if not np.count_nonzero(held):
        return None
    most = _LARGE_IMAGE * len(images)
    points: Ints = 100 * (held.clip(_SMALL_IMAGE, most) - _SMALL_IMAGE) // (most - _SMALL_IMAGE)
    return points


def _image_size(image: str, node: Node) -> int | None:
    return node.images.get(image)


def fewest_pods(question: Question) -> Ints:
    """Tells apart large nodes, on which one small pod does not move a whole percent."""
    return 100 - _share_of_highest(question.requested("pods"))


def _share_of_highest(values: Ints) -> Ints:
    return values * 100 // max(int(values.max()), 1)
