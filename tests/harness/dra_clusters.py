"""Nodes whose GPUs only DRA hands out, and the pods that claim them. Each gives a list of objects."""

from tests.harness.builders import node, pod, with_uid
from tests.harness.dra_builders import allocated, claim, claim_template, claiming, request
from tests.harness.dra_slices import device_classes, nvidia_slice

H100 = {"product": "NVIDIA H100 80GB HBM3", "memory": "81559Mi", "capability": "9.0.0"}
L4 = {"product": "NVIDIA L4", "memory": "23034Mi", "capability": "8.9.0"}


def definitions():
    """The drivers' classes, and the templates gpus-1 to gpus-8."""
    return [*device_classes(), *(claim_template(f"gpus-{n}", request(count=n)) for n in range(1, 9))]


def dra_nodes(names, cards=8, labels=None, **card):
    """They have no GPU labels."""
    return [each for name in names for each in (node(name, labels=labels), nvidia_slice(name, cards, **card))]


def claimant(name, gpus=1, **options):
    """One pod that asks for so many whole cards through a template."""
    return claiming(pod(name, **options), template=f"gpus-{gpus}")


def holding(name, on, cards, **options):
    """A running pod, and its claim on the cards with these numbers."""
    made = claim(f"{name}-gpus", request(count=len(cards)))
    running = claiming(with_uid(pod(name, node=on, **options)), template=f"gpus-{len(cards)}", generated=made)
    return [running, allocated(made, on, *(f"gpu-{n}" for n in cards), reserved_for=[running])]


def full(names, gpus=1, **options):
    """The pods NODE0, NODE1 and so on with their claims, which take all 8 cards of each of these nodes."""
    return [
        each
        for on in names
        for n in range(8 // gpus)
        for each in holding(f"{on}{n}", on, range(n * gpus, (n + 1) * gpus), **options)
    ]
