"""A node's cards in one form, whether a device plugin, HAMi or a DRA driver hands them out."""

from collections.abc import Sequence

from extender.model.dra.drivers import Gpu
from extender.model.dra.inventory import Inventory
from extender.model.dra.pod_claims import without_dra
from extender.model.gpu.card_labels import Card, CardLabels, Cut, read_card
from extender.model.gpu.cuts import with_cut
from extender.model.nodes import Node


def card_of(node: Node, resource: str | None, keys: CardLabels, shared_gpus: bool) -> Card:
    """With no resource, whichever the node has."""
    labelled = read_card(node.labels, keys)
    if node.devices and not (resource and without_dra(node.allocatable, resource)):
        gpus = [each for each in node.devices.gpus if resource in (None, each.resource)]
        if gpus := [each for each in gpus if not each.is_partition] or gpus:
            return card_among(gpus, node.devices, labelled)
    if usable := [each for each in node.cards if each.usable and shared_gpus]:
        models = tuple(dict.fromkeys(each.model for each in usable))
        memory = labelled.memory_mib or max(each.memory for each in usable)
        return Card(models, memory, labelled.capability, any_card=True)  # we pick the card, so one is enough
    return with_cut(labelled, resource, node.labels, node.allocatable) if resource else labelled


def card_among(gpus: Sequence[Gpu], inventory: Inventory, labelled: Card) -> Card:
    """kube-scheduler may pick any of these devices, so this has every model and the least of the rest.

    Labels fill in what the driver leaves out. Where all cards are alike they also name the model,
    so that it has the same name whichever way the cards are handed out.
    """
    models = tuple(dict.fromkeys(each.model for each in gpus if each.model))
    if labelled.models and (not models or len({each.model for each in inventory.gpus}) == 1):
        models = labelled.models
    is_split = any(each.is_partition for each in gpus)
    sizes = [each.memory_mib or (0 if each.is_partition else labelled.memory_mib) or 0 for each in gpus]
    capabilities = [each.capability or labelled.capability or (0, 0) for each in gpus]
    capability = min(capabilities) if any(min(capabilities)) else None
    return Card(models, min(sizes) or None, capability, cut=Cut.SLICE if is_split else Cut.WHOLE)
