"""How a model that someone names, such as `H100`, is matched against a card's full name."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache


@lru_cache(maxsize=4096)  # far more names than there are models
def model_tokens(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z0-9*]+", name.lower()))


@lru_cache(maxsize=4096)  # 64 wanted models against 64 installed ones
def is_model(wanted: str, model: str) -> bool:
    """Whole tokens, in order: `a100 80gb` is `NVIDIA-A100-SXM4-80GB`, `A10` is not, `A1*` is."""
    remaining = iter(model_tokens(model))
    return all(any(_fits(token, pattern) for token in remaining) for pattern in model_tokens(wanted))


def _fits(token: str, pattern: str) -> bool:
    # fnmatch keeps up to 32,768 compiled patterns, which plain names need not fill.
    return fnmatchcase(token, pattern) if "*" in pattern else token == pattern
