"""Pending GPU pods and gangs, the records that nodes keep for them, and ways to read a plan."""

import time
from datetime import UTC, datetime

from extender.model.node_annotations.held_room import HELD_ROOM, HeldRoom
from extender.model.node_annotations.reservations import RESERVATIONS, reserve
from extender.model.pod.record import read_pod, real_demand
from tests.harness.builders import annotations, gpu_node, owned, pod
from tests.harness.rebalance_policies import policy_of


def defragment(settings=None, **args):
    return policy_of({"DefragmentGPUs": args}, **settings or {})


def gpu_nodes(names, **options):
    return [gpu_node(name, **options) for name in names]


def member(index, size, job="train", gpus=8, **options):
    return owned(pod(f"{job}-{index}", gpus=gpus, **annotations(gang_size=str(size)), **options), job, "Job")


def gang(size, **options):
    return [member(index, size, **options) for index in range(size)]


def seats(plan):
    """For each batch, the nodes of the pods that it makes room for."""
    return ["".join(sorted(each.placed.node for each in batch.beneficiaries)) for batch in plan.batches]


def reserved(on, waiting, seconds=600):
    on["metadata"]["annotations"] = RESERVATIONS.as_annotation(
        (reserve(read_pod(waiting), time.time() + seconds),)
    )
    return on


def held(on, waiting):
    holder, since = read_pod(waiting), datetime(2020, 1, 1, tzinfo=UTC)
    record = HeldRoom(
        namespace=holder.namespace,
        job=holder.job[1] if holder.in_gang else holder.uid,
        uids=(holder.uid,),
        requests=real_demand(holder),
        priority=holder.priority,
        queued=since,
        began=since,
        picked=since,
        expires=datetime.fromtimestamp(time.time() + 600, UTC),
    )
    on["metadata"]["annotations"] = HELD_ROOM.as_annotation((record,))
    return on
