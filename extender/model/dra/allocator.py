"""Which devices of a node kube-scheduler would give to a pod's claims: the first that fit.

The claims here carry their classes' selectors. Answers are kept, since most nodes are alike.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import add
from typing import NamedTuple, TypeAlias

from extender.model.dra.capacity import charge_for
from extender.model.dra.claims import ALL, ClaimSpec, Constraint, Request
from extender.model.dra.inventory import Use, View
from extender.model.dra.selectors import Unevaluated, attributes_read, selects
from extender.model.dra.slices import Attribute
from extender.model.taints import HARD_EFFECTS, untolerated

MAX_DEVICES_OF_A_CLAIM = 32  # the API server's limit
MAX_DEVICES_OF_A_POD = 256  # bounds the depth of the search
# Finding devices that satisfy several constraints takes a search. This many steps take about 10 ms.
MAX_STEPS = 3000

Specs: TypeAlias = tuple[ClaimSpec, ...]


class Candidate(NamedTuple):
    position: int
    charge: tuple[int, ...]  # of each capacity
    is_tolerated: bool


class Allocation(NamedTuple):
    use: Use | None  # afterwards. None if the claims do not fit
    fallbacks: int = 0  # how many entries of firstAvailable were passed over
    steps: int = 0
    unknown: str | None = None  # why there is no answer


def attributes_of(specs: Iterable[ClaimSpec], published: frozenset[str]) -> tuple[str, ...]:
    """The names that a view has to tell apart for these claims."""
    names: set[str] = set()
    for spec in specs:
        names.update(each.attribute.rpartition("/")[2] for each in spec.constraints)
        names.update(*(attributes_read(s, published) for each in spec.alternatives for s in each.selectors))
    return tuple(sorted(names & published))


@lru_cache(maxsize=8192)
def candidates(view: View, request: Request) -> tuple[Candidate, ...]:
    """The devices that the request matches, whether or not they are in use."""
    found = []
    for position, device in enumerate(view.inventory.devices):
        if not all(selects(each, device) for each in request.selectors):
            continue
        if (charge := charge_for(device.capacities, request.capacity, device.driver)) is None:
            continue
        if not device.shareable:
            charge = tuple(each.value for each in device.capacities)
        is_tolerated = not untolerated(device.taints, request.tolerations, HARD_EFFECTS)
        found.append(Candidate(position, charge, is_tolerated))
    return tuple(found)


@lru_cache(maxsize=8192)
def allocate(view: View, use: Use, specs: Specs) -> Allocation:
    search = _Search(view, use)
    try:
        fits = search.run(specs)
    except Unevaluated as error:
        return Allocation(None, steps=search.steps, unknown=str(error))
    return Allocation(tuple(search.use) if fits else None, search.fallbacks, search.steps)


class _Wish(NamedTuple):
    """One alternative of one request, on this node."""

    claim: int
    request: Request
    wanted: int
    options: list[Candidate]
    constraints: list[tuple[Constraint, list[Attribute | None]]]  # each with the values chosen so far


class _Search:
    def __init__(self, view: View, use: Use) -> None:
        self.use = list(use)
        self.steps = 0
        self.fallbacks = 0
        self._view = view
        self._inventory = view.inventory
        self._left = view.inventory.counters_left(use)
        self._requests: list[list[_Wish | None]] = []
        self._in_claim: list[list[int]] = []  # the positions that each claim has been given
        self._traits: list[list[object]] = [[each] for each in view.inventory.consumes]

    def run(self, specs: Specs) -> bool:
        for claim, spec in enumerate(specs):
            chosen = [(each, list[Attribute | None]()) for each in spec.constraints]
            self._requests += [[self._wish(claim, each, chosen) for each in one] for one in spec.requests]
            self._in_claim.append([])
        return all(map(any, self._requests)) and self._from_request(0)

    def _wish(
        self, claim: int, request: Request, constraints: list[tuple[Constraint, list[Attribute | None]]]
    ) -> _Wish | None:
        """None if there are too few devices for it, whatever the other requests take."""
        matching = candidates(self._view, request)
        count = len(matching) if request.wanted == ALL else request.wanted
        options = [each for each in matching if each.is_tolerated and self._has_room(each, request)]
        if not 0 < count <= len(options) or (request.wanted == ALL and not self._inventory.complete):
            return None
        covering = [each for each in constraints if each[0].covers(request)]
        for option in options:
            device = self._inventory.devices[option.position]
            values = [device.attribute(constraint.attribute) for constraint, _ in covering]
            self._traits[option.position] += claim, request.name, device.shareable, device.capacities, *values
        return _Wish(claim, request, count, options, covering)

    def _from_request(self, index: int) -> bool:
        if index == len(self._requests):
            return True
        for passed_over, wish in enumerate(self._requests[index]):
            if wish and len(self._in_claim[wish.claim]) + wish.wanted <= MAX_DEVICES_OF_A_CLAIM:
                if sum(map(len, self._in_claim)) + wish.wanted > MAX_DEVICES_OF_A_POD:
                    raise Unevaluated(f"the claims ask for more than {MAX_DEVICES_OF_A_POD} devices")
                if self._from_option(index, wish, 0, wish.wanted):
                    self.fallbacks += passed_over
                    return True
        return False

    def _from_option(self, index: int, wish: _Wish, start: int, missing: int) -> bool:
        if not missing:
            return self._from_request(index + 1)
        for after, option in self._worth_trying(wish, start, missing):
            position, before = option.position, self.use[option.position]
            device = self._inventory.devices[position]
            for constraint, values in wish.constraints:
                values.append(device.attribute(constraint.attribute))
            self._in_claim[wish.claim].append(position)
            if not wish.request.admin_access:
                self._set(position, tuple(map(add, before, option.charge)) if before else option.charge)
            if self._from_option(index, wish, after, missing - 1):
                return True
            self._set(position, before)
            self._in_claim[wish.claim].pop()
            for _, values in wish.constraints:
                values.pop()
        return False

    def _worth_trying(self, wish: _Wish, start: int, missing: int) -> Iterator[tuple[int, Candidate]]:
        """A device that is just like one that has failed here would fail too."""
        tried = []
        for after, option in enumerate(wish.options[start : len(wish.options) - missing + 1], start + 1):
            self.steps += 1
            if self.steps > MAX_STEPS:
                raise Unevaluated("there are too many ways to combine the node's devices")
            given = [option.position in each for each in self._in_claim]
            likeness = self._traits[option.position], self.use[option.position], given
            if likeness not in tried and self._is_allowed(wish, option):
                tried.append(likeness)
                yield after, option

    def _is_allowed(self, wish: _Wish, option: Candidate) -> bool:
        device = self._inventory.devices[option.position]
        if option.position in self._in_claim[wish.claim] and not device.shareable:
            return False
        for constraint, values in wish.constraints:
            if (value := device.attribute(constraint.attribute)) is None:
                return False
            if not value.kind:
                raise Unevaluated(f"the type of the attribute {constraint.attribute} is unknown")
            if values and (value in values) == constraint.distinct:
                return False
        return self._has_room(option, wish.request)

    def _has_room(self, option: Candidate, request: Request) -> bool:
        device, taken = self._inventory.devices[option.position], self.use[option.position]
        if request.admin_access:
            return True
        if taken is None:
            return all(n <= self._left[counter] for counter, n in self._inventory.consumes[option.position])
        together = zip(taken, option.charge, device.capacities, strict=True)
        return device.shareable and all(used + more <= capacity.value for used, more, capacity in together)

    def _set(self, position: int, taken: tuple[int, ...] | None) -> None:
        """A device draws on its counters once, however many claims share it."""
        sign = (self.use[position] is not None) - (taken is not None)
        for counter, amount in self._inventory.consumes[position]:
            self._left[counter] += sign * amount
        self.use[position] = taken
