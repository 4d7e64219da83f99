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
from extender.model.well_known_labels import HOSTNAME, ZONE
from extender.placement.cycle_state import CycleState
from extender.placement.filters.node_match import matched_weights, untolerated_count
from extender.placement.topology.native_spread import soft_spread

# These skews and image sizes are kube-scheduler's own.
_DEFAULT_SKEWS = {HOSTNAME: 3, ZONE: 5}
_REPLICATING_CONTROLLERS = ("ReplicaSet/", "ReplicationController/", "StatefulSet/")
_SMALL_IMAGE = 23 * MIB
_LARGE_IMAGE = 1000 * MIB
# The first use of each image costs a walk over the nodes.
_MAX_IMAGES_SCORED = 32


def soft_taints(state: CycleState) -> Ints | None:
    count = untolerated_count(state.cluster.nodes, state.pod_info, SOFT_EFFECTS, state.slots)
    return 100 - _share_of_highest(count) if np.count_nonzero(count) else None


def preferred_nodes(state: CycleState) -> Ints | None:
    return _share_of_highest(preferred_weights(state)) if state.pod_info.preferred_terms else None


def preferred_weights(state: CycleState) -> Ints:
    return matched_weights(state.cluster.nodes, state.pod_info.preferred_terms, state.slots)


def stated_spread(state: CycleState) -> Ints | None:
    constraints = [constraint for constraint in state.pod_info.constraints if not constraint.hard]
    return soft_spread(state, constraints) if constraints else None


def default_spread(state: CycleState) -> Ints | None:
    """Pods of one Service or replicated set spread over nodes and zones, unless they state a constraint."""
    pod = state.pod_info.pod
    if state.pod_info.constraints:
        return None
    controller = pod.labels.get(CONTROLLER, "")
    peers = {CONTROLLER: controller} if controller.startswith(_REPLICATING_CONTROLLERS) else {}
    for selector in state.cluster.catalog.service_selectors.within(pod.namespace).values():
        if selector.items() <= pod.labels.items():
            peers.update(selector)
    constraints = [Constraint(key, skew, equal_to(peers)) for key, skew in _DEFAULT_SKEWS.items()]
    return soft_spread(state, constraints, needs_all_keys=False) if peers else None


def image_locality(state: CycleState) -> Ints | None:
    """The bytes that the node already has. An image counts by the share of nodes that have it."""
    nodes, images = state.cluster.nodes, state.pod_info.images
    held = zeros(len(state.slots))
    for image in [each for each in images if each in nodes.image_holders][:_MAX_IMAGES_SCORED]:
        share = nodes.image_holders[image] / int(np.count_nonzero(nodes.present))
        sizes = nodes.trait(("image", image), partial(_image_size, image))
        held += (sizes.numbers(lambda size: size or 0, state.slots) * share).astype(np.int64)
    if not np.count_nonzero(held):
        return None
    most = _LARGE_IMAGE * len(images)
    points: Ints = 100 * (held.clip(_SMALL_IMAGE, most) - _SMALL_IMAGE) // (most - _SMALL_IMAGE)
    return points


def _image_size(image: str, node: Node) -> int | None:
    return node.images.get(image)


def fewest_pods(state: CycleState) -> Ints:
    """Tells apart large nodes, on which one small pod does not move a whole percent."""
    return 100 - _share_of_highest(state.requested("pods"))


def _share_of_highest(values: Ints) -> Ints:
    return values * 100 // max(int(values.max()), 1)
