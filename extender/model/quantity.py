"""Kubernetes quantities, parsed exactly and rounded up as Kubernetes does."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from extender.model.errors import InvalidInput, excerpt

# Far above any machine, and low enough that a node's sums fit in 64 bits.
MAX_AMOUNT = 2**52

_QUANTITY = re.compile(r"\+?(\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:[eE]([+-]?\d{1,2})|([a-zA-Z]{0,2}))", re.ASCII)
_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
    **{f"{prefix}i": Fraction(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
}


@lru_cache(maxsize=16384)
def amount_of(resource: str, quantity: str) -> int:
    """Millicores for `cpu`, whole units for every other resource."""
    match = _QUANTITY.fullmatch(quantity.strip())
    scale = match and (Fraction(10) ** int(match[2]) if match[2] else _SUFFIXES.get(match[3]))
    if not match or not scale:
        raise InvalidInput(
            f"resource {excerpt(resource)}: {excerpt(quantity)} is not a quantity such as 2, 500m or 4Gi"
        )
    return min(math.ceil(Fraction(match[1]) * scale * (1000 if resource == "cpu" else 1)), MAX_AMOUNT)


def amount_text(resource: str, amount: int) -> str:
    """The reverse of `amount_of`, and as exact."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")):
        for unit, size in (
            ("Ti", 2**40),
            ("Gi", 2**30),
            ("Mi", 2**20),
            ("G", 10**9),
            ("M", 10**6),
            ("Ki", 2**10),
        ):
            if not amount % size:
                return f"{amount // size}{unit}"
    return str(amount)
