"""What a GPU pod has in common with those like it. The score learns the workload from these."""

from functools import lru_cache
from typing import NamedTuple

import orjson

from extender.model.gpu import shares
from extender.model.parsing.documents import Json
from extender.model.pod.demand import Amounts
from extender.model.pod.footprint import REQUIRED

MEMORY_ALIAS = "training.example.com/min-gpu-memory-mib"
_MODELS = "kube-extender.io/gpu-models"
# Everything by which a pod can insist on some cards and not others.
_INSISTING = frozenset(
    (
        _MODELS,
        "kube-extender.io/min-gpu-memory",
        "kube-extender.io/min-compute-capability",
        MEMORY_ALIAS,
        *shares.SELECTORS,
    )
)
# Room for a hundred requirements. Each one that the score learns from slows the scoring of other pods.
_MAX_INSISTING_BYTES = 8192


class Size(NamedTuple):
    cpu: int
    memory: int
    cards: int
    # Of each card, if it is shared.
    card_memory: int = 0
    card_percent: int = 0
    card_cores: int = 0

    @property
    def is_share(self) -> bool:
        return bool(self.card_memory or self.card_percent or self.card_cores)


class GpuRequest(NamedTuple):
    resource: str
    size: Size
    insists: bytes  # a pod, as JSON, with only what restricts its nodes; empty if nothing does


def read_gpu_request(metadata: Json, spec: Json, demand: Amounts) -> GpuRequest | None:
    """Any extended resource may be a GPU. Which are is for the policy to say, later."""
    devices = [name for name, n in demand.items() if n and "/" in name and name not in shares.SHARE_RESOURCES]
    if not devices:
        return None
    resource = next((name for name in devices if "gpu" in name or "mig" in name or "nps" in name), devices[0])
    size = Size(demand.get("cpu", 0), demand.get("memory", 0), demand[resource])
    if resource == shares.CARDS and not demand.keys().isdisjoint(shares.SHARE_RESOURCES):
        ask = max(shares.read_asks(spec))
        size = size._replace(card_memory=ask.memory, card_percent=ask.percent, card_cores=ask.cores)
    return _shared(GpuRequest(resource, size, read_insists(metadata, spec)))


def claimed_gpu_request(
    demand: Amounts, cards: Amounts, insists: bytes, models: tuple[str, ...]
) -> GpuRequest | None:
    """For a pod whose claims take so many cards. `models` are those to which their selectors limit it."""
    if not (resource := next((name for name, count in cards.items() if count), None)):
        return None
    size = Size(demand.get("cpu", 0), demand.get("memory", 0), demand[resource])
    return _shared(GpuRequest(resource, size, _with_models(insists, models) if models else insists))


@lru_cache(maxsize=256)  # one for each workload
def _with_models(insists: bytes, models: tuple[str, ...]) -> bytes:
    pod = orjson.loads(insists) if insists else {"metadata": {"annotations": {}}, "spec": {}}
    pod["metadata"]["annotations"].setdefault(_MODELS, ",".join(models))
    return orjson.dumps(pod)


def read_insists(metadata: Json, spec: Json) -> bytes:
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key in _INSISTING}
    selector, required = (
        spec.get("nodeSelector"),
        spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED),
    )
    if not (annotations or selector or required):
        return b""
    restricting = {"nodeSelector": selector or {}, "affinity": {"nodeAffinity": {REQUIRED: required}}}
    insists = orjson.dumps({"metadata": {"annotations": annotations}, "spec": restricting})
    return insists if len(insists) <= _MAX_INSISTING_BYTES else b""


@lru_cache(maxsize=2048)  # replicas keep one copy between them; this covers the recent workloads
def _shared(gpu_request: GpuRequest) -> GpuRequest:
    return gpu_request
