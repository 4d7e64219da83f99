"""The operator's policy file."""

from pathlib import Path
from typing import Literal

from extender.model.documents import read_documents
from extender.model.errors import InvalidInput
from extender.model.validation import Settings, validated

MAX_POLICY_MIB = 1


class GpuSettings(Settings):
    resources: tuple[str, ...] = ()
    dra_resources: tuple[str, ...] = ()
    model_labels: tuple[str, ...] = ()
    memory_labels: tuple[str, ...] = ("training.example.com/gpu-memory-mib",)
    memory_annotations: tuple[str, ...] = ("training.example.com/min-gpu-memory-mib",)
    default_policy: Literal["pack", "spread"] = "pack"


class Policy(Settings):
    api_version: Literal["kube-extender.io/v1"] = "kube-extender.io/v1"
    kind: Literal["Policy"] = "Policy"
    enforcement: Literal["active", "shadow", "passThrough"] = "active"
    recheck_stock_rules: bool = False
    gpu: GpuSettings = GpuSettings()


def read_policy(path: Path) -> Policy:
    documents = read_documents(path, MAX_POLICY_MIB)
    try:
        # An editor empties a file before it writes, and that moment must not reset a running policy.
        if len(documents) != 1:
            raise InvalidInput(f"expected one document of kind Policy, found {len(documents)}")
        return validated(Policy, documents[0])
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
