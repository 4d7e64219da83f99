"""Nodes that run HAMi's device plugin, and pods that ask for part of a card."""

import json

from tests.harness.builders import GPU, container, node, pod

REGISTER = "hami.io/node-nvidia-register"
ALLOCATED = "hami.io/vgpu-devices-allocated"
TO_ALLOCATE = "hami.io/vgpu-devices-to-allocate"
PHASE = "hami.io/bind-phase"
LOCK = "hami.io/mutex.lock"
RESERVATIONS = "kube-extender.io/reservations"


def card(uuid, **fields):
    usual = {"count": 10, "devmem": 16384, "devcore": 100, "type": "NVIDIA-Tesla T4", "health": True}
    return {"id": uuid, "mode": "hami-core", **usual, **fields}


def shared_node(name, cards=1, *, annotations=None, **options):
    """Given a number, the cards are NAME-0, NAME-1 and so on."""
    if isinstance(cards, int):
        cards = [card(f"{name}-{index}", index=index) for index in range(cards)]
    built = node(name, resources={GPU: sum(each["count"] for each in cards)}, **options)
    built["metadata"]["annotations"] = {REGISTER: json.dumps(cards), **(annotations or {})}
    return built


def share(name="main", *, gpus=1, mib=None, percent=None, cores=None, cpu="100m", **fields):
    """A container."""
    built = container(name, gpus=gpus, cpu=cpu)
    for resource, amount in {"gpumem": mib, "gpumem-percentage": percent, "gpucores": cores}.items():
        if amount is not None:
            for side in built["resources"].values():
                side[f"nvidia.com/{resource}"] = str(amount)
    return built | fields


def share_pod(name, mib=None, *, gpus=1, percent=None, cores=None, cpu="100m", **options):
    return pod(name, containers=[share(gpus=gpus, mib=mib, percent=percent, cores=cores, cpu=cpu)], **options)


def tenant(name, uuid, mib, cores=0, annotations=None, **options):
    """A pod that the plugin has already started on card NODE-INDEX."""
    node_name = uuid.rpartition("-")[0]
    marks = {ALLOCATED: f"{uuid},NVIDIA,{mib},{cores}:;", "hami.io/vgpu-node": node_name, PHASE: "success"}
    return share_pod(
        name, mib, cores=cores, node=node_name, annotations=marks | (annotations or {}), **options
    )


def with_cards(raw, cards=2):
    """The node as HAMi's plugin registers it, with cards of 16000 MiB."""
    register = [card(f"GPU-{index}", index=index, devmem=16000, type="NVIDIA-T4") for index in range(cards)]
    raw["metadata"]["annotations"] = {REGISTER: json.dumps(register)}
    return raw


def with_share(raw, memory, card=None):
    """The pod with a share of so many MiB, already held on card GPU-CARD if `card` is given."""
    for side in raw["spec"]["containers"][0]["resources"].values():
        side |= {"nvidia.com/gpu": "1", "nvidia.com/gpumem": str(memory)}
    if card is not None:
        raw["metadata"]["annotations"][ALLOCATED] = f"GPU-{card},NVIDIA,{memory},0:;"
    return raw
