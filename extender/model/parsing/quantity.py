"""Kubernetes quantities, parsed exactly and rounded up as Kubernetes does."""

import math
import re
from decimal import MAX_EMAX, MIN_EMIN, ROUND_CEILING, Context, Decimal
from functools import lru_cache

from extender.model.errors import InvalidInput, excerpt

# Far above any machine, and low enough that a score's products fit in 64 bits. Larger amounts read as this.
MAX_AMOUNT = 2**52
_MAX_THOUSANDTHS = 2**62  # four petabytes, and within the integers of CEL

_QUANTITY = re.compile(r"\+?((?:\d++\.?\d*+|\.\d++))(?:([eE][+-]?\d{1,10})|([a-zA-Z]{0,2}))", re.ASCII)
_SUFFIXES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
    **{f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
}
# The API server takes any number of digits and any exponent. This is exact for every amount that matters.
_ARITHMETIC = Context(prec=100, rounding=ROUND_CEILING, Emax=MAX_EMAX, Emin=MIN_EMIN)


@lru_cache(maxsize=16384)  # pods repeat a few amounts, but each node may have its own
def amount_of(resource: str, quantity: str) -> int:
    """Millicores for `cpu`, whole units for every other resource."""
    return _scaled(resource, quantity, 1000 if resource == "cpu" else 1, MAX_AMOUNT)


@lru_cache(maxsize=4096)  # like devices repeat a few amounts
def thousandths_of(name: str, quantity: str) -> int:
    """For a device's capacities, which may be fractions of any unit."""
    return _scaled(name, quantity, 1000, _MAX_THOUSANDTHS)


def _scaled(resource: str, quantity: str, factor: int, most: int) -> int:
    match = _QUANTITY.fullmatch(quantity.strip())
    if not match or not (scale := _SUFFIXES.get(match[3] or "")):
        raise InvalidInput(
            f"resource {excerpt(resource)}: {excerpt(quantity)} is not a quantity such as 2, 500m or 4Gi"
        )
    number = _ARITHMETIC.create_decimal(match[1] + (match[2] or ""))
    amount = _ARITHMETIC.multiply(number, scale * factor)
    return math.ceil(amount) if amount < most else most


def amount_text(resource: str, amount: int) -> str:
    """The reverse of `amount_of`, and as exact."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")):
        for unit in ("Ti", "Gi", "Mi", "G", "M", "Ki"):
            if not amount % (size := int(_SUFFIXES[unit])):
                return f"{amount // size}{unit}"
    return str(amount)
