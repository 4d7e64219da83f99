"""A device's capacities, such as its memory, and how much of each a request would take."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from extender.model.parsing.documents import Json
from extender.model.parsing.quantity import thousandths_of

# By a capacity's key. All amounts here are in thousandths.
Quantities: TypeAlias = tuple[tuple[str, int], ...]


class Capacity(NamedTuple):
    key: str  # a request must spell it in the same way, with or without the domain
    domain: str
    name: str
    value: int
    # The rest is its request policy, which only a device that claims can share has.
    default: int | None = None
    valid_values: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 0

    def rounded_up(self, asked: int | None) -> int | None:
        """What a request is charged; None if the policy does not allow that much."""
        if asked is None:
            return self.value if self.default is None else self.default
        if self.valid_values:
            return next((each for each in self.valid_values if each >= asked), None)
        charged = max(asked, self.least)
        if self.step:
            charged += -(charged - self.least) % self.step
        return charged if self.most is None or charged <= self.most else None


def qualified(key: str, driver: str) -> tuple[str, str]:
    """The domain and the name of an attribute or a capacity."""
    domain, _, name = key.rpartition("/")
    return domain or driver, name


def read_quantities(raw: Mapping[str, str]) -> Quantities:
    return tuple((key, thousandths_of(key, quantity)) for key, quantity in raw.items())


def read_capacity(key: str, raw: Json, driver: str) -> Capacity:
    policy = raw.get("requestPolicy", {})
    stated = policy.get("validRange", {}) | {"default": policy.get("default")}
    amounts = {name: thousandths_of(key, each) for name, each in stated.items() if each is not None}
    return Capacity(
        key,
        *qualified(key, driver),
        value=thousandths_of(key, raw.get("value", "0")),
        default=amounts.get("default"),
        valid_values=tuple(sorted(thousandths_of(key, each) for each in policy.get("validValues", ()))),
        least=amounts.get("min", 0),
        most=amounts.get("max"),
        step=amounts.get("step", 0),
    )


def in_order_of(capacities: tuple[Capacity, ...], amounts: Quantities) -> list[int | None]:
    by_key = dict(amounts)
    return [by_key.get(each.key) for each in capacities]


def charge_for(capacities: tuple[Capacity, ...], asked: Quantities) -> tuple[int, ...] | None:
    """Per capacity. None if even an idle device could not serve the request."""
    amounts = in_order_of(capacities, asked)
    if sum(amount is not None for amount in amounts) < len(asked):
        return None
    charges = []
    for capacity, amount in zip(capacities, amounts, strict=True):
        if (charge := capacity.rounded_up(amount)) is None or charge > capacity.value:
            return None
        charges.append(charge)
    return tuple(charges)
