"""A made-up cluster for `ui --sample`. The engine places its pods, so their decisions are real."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.kube.snapshot import load_objects
from extender.model.jobs import GANG_SIZE
from extender.model.parsing.documents import Json
from extender.model.parsing.objects import objects_in
from extender.model.parsing.times import timestamp_text
from extender.model.pod.annotations import PREFIX
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.model.well_known_labels import ZONE
from extender.placement.cycle import Cycle
from extender.placement.engine import Engine
from extender.placement.steps import complete

_QUOTAS = {
    "research": {"H100": (64, 112), "A100": (16, 48)},
    "speech": {"H100": (32, 40), "A100": (32, 48)},
    "serving": {"H100": (16, 16), "L4": (16, 24)},
}
POLICY = Policy.model_validate(
    {
        "teams": [
            {
                "name": team,
                "namespaces": [team],
                "gpus": [
                    {"models": [m], "guaranteed": least, "max": most} for m, (least, most) in quotas.items()
                ],
            }
            for team, quotas in _QUOTAS.items()
        ]
    }
)


class _Pool(NamedTuple):
    name: str
    product: str
    memory_mib: int
    nodes: int
    cards: int = 8
    replicas: int = 1  # of each card, by time slicing


class _Work(NamedTuple):
    name: str  # with its namespace
    model: str
    pods: int
    gpus: int
    minutes: int  # since it was made
    is_gang: bool = False
    cpu_per_gpu: int = 8


_POOLS = (
    _Pool("h100", "NVIDIA-H100-80GB-HBM3", 81559, 16),
    _Pool("a100", "NVIDIA-A100-SXM4-40GB", 40960, 10),
    _Pool("l4", "NVIDIA-L4-SHARED", 23034, 6, cards=4, replicas=4),
)
_RUNNING = (
    _Work("research/pretrain", "H100", 8, 8, 2900, is_gang=True),
    _Work("speech/asr-large", "H100", 3, 8, 610, is_gang=True),
    _Work("serving/chat", "H100", 5, 2, 9000),
    _Work("research/ablation", "H100", 3, 3, 95),
    _Work("speech/align", "A100", 2, 2, 180, cpu_per_gpu=24),
    _Work("speech/tts", "A100", 4, 8, 1300, is_gang=True),
    _Work("research/sweep", "A100", 21, 1, 45),
    _Work("serving/embed", "L4", 42, 1, 4000, cpu_per_gpu=2),
)
_WAITING = (
    _Work("research/long-context", "H100", 3, 8, 38, is_gang=True),
    _Work("speech/distil", "A100", 2, 8, 12, is_gang=True),
    _Work("research/try-b200", "B200", 1, 1, 4),
)


def objects() -> list[Json]:
    nodes = [_node(pool, number) for pool in _POOLS for number in range(1, pool.nodes + 1)]
    engine = Engine(Cluster(), POLICY, offline=True)
    load_objects(engine.cluster, objects_in(nodes))
    running = [pod for work in _RUNNING for pod in _placed(engine, work)]
    return [*nodes, *running, *(pod for work in _WAITING for pod in _pods(work))]


def _placed(engine: Engine, work: _Work) -> Iterator[Json]:
    pods = {pod["metadata"]["uid"]: pod for pod in _pods(work)}
    members = [read_pod_info(pod, engine.policy) for pod in pods.values()]
    for placement in complete(Cycle(engine).plan(members, len(members), False)).placements:
        engine.cluster.set_pod(placement.pod)
        pod = pods[placement.pod.uid]
        pod["spec"]["nodeName"] = placement.node
        pod["metadata"]["annotations"] |= placement.rationale.as_annotation()
        yield pod


def _node(pool: _Pool, number: int) -> Json:
    facts = {
        "product": pool.product,
        "memory": pool.memory_mib,
        "count": pool.cards,
        "replicas": pool.replicas,
    }
    labels = {f"nvidia.com/gpu.{key}": str(value) for key, value in facts.items()}
    labels[ZONE] = "zone-a" if number <= pool.nodes / 2 else "zone-b"
    room = {"cpu": "96", "memory": "1024Gi", "pods": "110", "nvidia.com/gpu": str(pool.cards * pool.replicas)}
    metadata = {"name": f"{pool.name}-{number}", "labels": labels}
    return {"kind": "Node", "metadata": metadata, "status": {"allocatable": room}}


def _pods(work: _Work) -> Iterator[Json]:
    namespace, name = work.name.split("/")
    limits = {
        "nvidia.com/gpu": str(work.gpus),
        "cpu": str(work.gpus * work.cpu_per_gpu),
        "memory": f"{work.gpus * 48}Gi",
    }
    for index in range(work.pods):
        metadata = {
            "namespace": namespace,
            "name": f"{name}-{index}",
            "uid": f"{name}-{index}",
            "creationTimestamp": timestamp_text(time.time() - work.minutes * 60),
            "annotations": {f"{PREFIX}gpu-models": work.model}
            | ({GANG_SIZE: str(work.pods)} if work.is_gang else {}),
            "ownerReferences": [
                {"kind": "Job" if work.is_gang else "ReplicaSet", "name": name, "controller": True}
            ],
        }
        spec = {"schedulerName": "kube-extender", "containers": [{"resources": {"limits": limits}}]}
        yield {"kind": "Pod", "metadata": metadata, "spec": spec}
