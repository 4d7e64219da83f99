"""What a pod asks of us through its annotations."""

import difflib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from extender.model.errors import InvalidInput, excerpt, located
from extender.model.gpu.card_labels import size_in_bytes
from extender.model.gpu.model_names import model_tokens
from extender.model.parsing.documents import MIB
from extender.model.parsing.typed_text import unquoted, whole_number
from extender.model.pod.spread_rules import TOPOLOGY_KEY, SpreadRule, read_spread_rules
from extender.model.policy import GpuSettings
from extender.model.selectors import Labels

PREFIX = "kube-extender.io/"
NUDGED = PREFIX + "nudged"
TAKEOVER = PREFIX + "takeover"
SPREAD = PREFIX + "spread"
OWNS_DELETION_COST = PREFIX + "deletion-cost"
DECISION = PREFIX + "decision"
_WRITTEN_BY_US = (DECISION, NUDGED, TAKEOVER, OWNS_DELETION_COST)
MAX_VALUE_LENGTH = 16384  # anyone who can create a pod sets it, and it is parsed while a verb waits
MAX_MODELS = 64  # each is compared with every model in the cluster
MAX_TOPOLOGY_KEYS = 8  # more levels than a data centre has
_MODEL_SEPARATOR = re.compile(r"[,;|/\r\n]|\sor\s", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class PodAnnotations:
    models: tuple[str, ...] = ()
    min_memory_mib: int = 0
    min_capability: tuple[int, int] | None = None
    gpu_policy: str | None = None
    spread: tuple[SpreadRule, ...] = ()
    together: tuple[str, ...] = ()
    job_size: int = 0
    gang_size: int = 0

    @property
    def constrains_cards(self) -> bool:
        return bool(self.models or self.min_memory_mib or self.min_capability)


def read_annotations(annotations: Labels, settings: GpuSettings) -> PodAnnotations:
    aliases = settings.memory_annotations
    ours = tuple(
        (key, value)
        for key, value in annotations.items()
        if (key.startswith(PREFIX) and key not in _WRITTEN_BY_US) or key in aliases
    )
    for key, value in ours:
        if len(value) > MAX_VALUE_LENGTH:
            raise InvalidInput(f"annotation {excerpt(key)}: longer than {MAX_VALUE_LENGTH} characters")
    return _read_ours(ours, aliases)


@lru_cache(maxsize=512)  # one for each workload that is being placed
def _read_ours(annotations: tuple[tuple[str, str], ...], memory_aliases: tuple[str, ...]) -> PodAnnotations:
    fields: dict[str, Any] = {}
    for key, typed in annotations:
        text = typed.replace("\ufeff", "")
        name = "min-gpu-memory" if key in memory_aliases else key.removeprefix(PREFIX)
        if name not in _READERS:
            closest = difflib.get_close_matches(name[:100].lower(), _READERS, n=1)
            hint = f"did you mean {PREFIX}{closest[0]}?" if closest else f"expected {', '.join(_READERS)}"
            raise InvalidInput(f"annotation {excerpt(key)} is unknown; {hint}")
        field, read = _READERS[name]
        with located(f"annotation {key}"):
            # A template with nothing to fill in leaves an empty value.
            if text.strip() and (value := read(text)):
                fields[field] = max(value, fields[field]) if field in fields else value
    return PodAnnotations(**fields)


def _models(text: str) -> tuple[str, ...]:
    names = (unquoted(name.strip().strip("[]").removeprefix("- ")) for name in _MODEL_SEPARATOR.split(text))
    models = tuple(name for name in names if name)
    readable = all(model_tokens(name) and re.fullmatch(r"[\w .*()+\xa0-]{1,63}", name) for name in models)
    if not readable or not 0 < len(models) <= MAX_MODELS:
        raise InvalidInput(f"expected up to {MAX_MODELS} models such as 'H100, A100', got {excerpt(text)}")
    return models


def _memory(text: str) -> int:
    size = size_in_bytes(unquoted(text))
    if size is None:
        raise InvalidInput(f"expected a size such as 40Gi, 80GB or 16384 (MiB), got {excerpt(text)}")
    return math.ceil(size / MIB)


def _capability(text: str) -> tuple[int, int]:
    value = unquoted(text).lower()
    match = re.fullmatch(r"sm_?(\d{1,2})(\d)|(\d{1,2})(?:\.(\d))?", value, re.ASCII)
    # `80` is how compilers spell 8.0; read as 80.0 it would refuse every card without a word.
    if not match or int(match[3] or 0) >= 30:
        raise InvalidInput(f"expected a version such as 8.0, got {excerpt(text)}")
    return int(match[1] or match[3]), int(match[2] or match[4] or 0)


def _gpu_policy(text: str) -> str:
    value = unquoted(text).lower()
    if value not in ("pack", "spread"):
        raise InvalidInput(f"expected pack or spread, got {excerpt(text)}")
    return value


def _topology_keys(text: str) -> tuple[str, ...]:
    keys = tuple(
        dict.fromkeys(filter(None, (unquoted(key.strip("[]-")) for key in re.split(r"[,;\s]", text))))
    )
    if not 0 < len(keys) <= MAX_TOPOLOGY_KEYS or not all(re.fullmatch(TOPOLOGY_KEY, key) for key in keys):
        example = "nvidia.com/gpu.clique, topology.kubernetes.io/zone"
        raise InvalidInput(
            f"expected up to {MAX_TOPOLOGY_KEYS} node labels such as '{example}', got {excerpt(text)}"
        )
    return keys


def _pod_count(text: str) -> int:
    if (count := whole_number(text)) is None:
        raise InvalidInput(f"expected a number of pods such as 16, got {excerpt(text)}")
    return count


def _spread(text: str) -> tuple[SpreadRule, ...]:
    try:
        return read_spread_rules(text)
    except InvalidInput as error:
        example = "{topologyKey: kubernetes.io/hostname, maxPerDomain: 2}"
        raise InvalidInput(f"{error}; expected rules such as {example}") from None


_READERS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "gpu-models": ("models", _models),
    "min-gpu-memory": ("min_memory_mib", _memory),
    "min-compute-capability": ("min_capability", _capability),
    "gpu-policy": ("gpu_policy", _gpu_policy),
    "spread": ("spread", _spread),
    "keep-together": ("together", _topology_keys),
    "job-size": ("job_size", _pod_count),
    "gang-size": ("gang_size", _pod_count),
}
KEYS = tuple(PREFIX + name for name in _READERS)
