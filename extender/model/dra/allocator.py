"""Which devices of a node kube-scheduler would give to a pod's claims: the first that fit.

The claims here carry their classes' selectors. Answers are kept, since most nodes are alike.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from operator import add
from typing import NamedTuple, TypeAlias

from extender.model.dra.capacity import charge_for
from extender.model.dra.claims import ALL, ClaimSpec, Constraint, Request
from extender.model.dra.inventory import Use, View
from extender.model.dra.selectors import Unevaluated, attributes_read, selector_cost, selects
from extender.model.dra.slices import Attribute
from extender.model.taints import HARD_EFFECTS, untolerated

MAX_DEVICES_OF_A_CLAIM = 32  # the API server's limit
MAX_DEVICES_OF_A_POD = 256  # bounds the depth of the search
# Finding devices that satisfy several constraints takes a search. This many steps take about 10 ms.
MAX_STEPS = 3000
# Each of these takes at most about 200 ms.
MAX_SELECTOR_TEXT = 20_000  # characters to compile for one claim
MAX_SELECTOR_COST = 20_000_000  # of one request on one node

Specs: TypeAlias = tuple[ClaimSpec, ...]
_Counters: TypeAlias = tuple[tuple[int, int], ...]  # each a position among the node's counters, and an amount


class Candidate(NamedTuple):
    position: int
    charge: tuple[int, ...]  # of each capacity
    is_tolerated: bool


class Allocation(NamedTuple):
    use: Use | None  # afterwards. None if the claims do not fit
    fallbacks: int = 0  # how many entries of firstAvailable were passed over
    steps: int = 0
    unknown: str | None = None  # why there is no answer


@lru_cache(maxsize=1024)  # one for each workload
def attributes_of(specs: Specs, published: frozenset[str]) -> tuple[str, ...]:
    """The names that a view has to tell apart for these claims."""
    names: set[str] = set()
    for spec in specs:
        selectors = {selector for each in spec.alternatives for selector in each.selectors}
        if sum(map(len, selectors)) > MAX_SELECTOR_TEXT:
            raise Unevaluated(f"its selectors are longer than {MAX_SELECTOR_TEXT:,} characters in all")
        names.update(each.attribute.rpartition("/")[2] for each in spec.constraints)
        names.update(*(attributes_read(each, published) for each in sorted(selectors)))
    return tuple(sorted(names & published))


@lru_cache(maxsize=8192)
def candidates(view: View, request: Request) -> tuple[Candidate, ...]:
    """The devices that the request matches, whether or not they are in use."""
    if sum(map(selector_cost, request.selectors)) * len(view.inventory.devices) > MAX_SELECTOR_COST:
        raise Unevaluated("its selectors could take too long on a node with this many devices")
    found = []
    for position, device in enumerate(view.inventory.devices):
        if not all(selects(each, device) for each in request.selectors):
            continue
        if (charge := charge_for(device.capacities, request.capacity)) is None:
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
        if not (fits := search.run(specs)) and _fits_if_containers_share(view, use, specs):
            raise Unevaluated("it fits only if its containers share a device")
    except Unevaluated as error:
        return Allocation(None, steps=search.steps, unknown=str(error))
    return Allocation(search.use_afterwards() if fits else None, search.fallbacks, search.steps)


def _fits_if_containers_share(view: View, use: Use, specs: Specs) -> bool:
    """One request gets different devices, but several can get the same. We know only the pod's total."""

    def split(request: tuple[Request, ...]) -> list[tuple[Request, ...]]:
        if request[0].is_total and request[0].wanted <= MAX_DEVICES_OF_A_CLAIM:
            return [(request[0]._replace(wanted=1),)] * request[0].wanted
        return [request]

    if not any(device.shareable for device in view.inventory.devices):
        return False
    singly = tuple(spec._replace(requests=tuple(chain(*map(split, spec.requests)))) for spec in specs)
    return singly != specs and _Search(view, use).run(singly)


class _Wish(NamedTuple):
    """One alternative of one request, on this node."""

    claim: int
    request: Request
    wanted: int
    options: list[Candidate]
    constraints: list[tuple[Constraint, list[Attribute | None]]]  # each with the values chosen so far

    @property
    def is_possible(self) -> bool:
        """If not, there are too few devices for it, whatever the other requests take."""
        return 0 < self.wanted <= len(self.options)


class _Search:
    """Admin access takes nothing in the end, but counts like any use during one pod's search."""

    def __init__(self, view: View, use: Use) -> None:
        self.steps = 0
        self.fallbacks = 0
        self._view = view
        self._inventory = view.inventory
        self._use_before = use
        self._use = list(use)
        self._left = view.inventory.counters_left(use)
        self._requests: list[list[_Wish]] = []
        self._in_claim: list[list[int]] = []  # the positions that each claim has been given
        self._taken: list[Candidate] = []  # without those for admin access
        self._traits: list[list[object]] = [[each] for each in view.inventory.consumes]
        self._may_have_given_up = False

    def run(self, specs: Specs) -> bool:
        for claim, spec in enumerate(specs):
            if not self._inventory.complete and any(each.wanted == ALL for each in spec.alternatives):
                return False  # even if another entry of a firstAvailable would fit
            chosen = [(each, list[Attribute | None]()) for each in spec.constraints]
            self._requests += [[self._wish(claim, each, chosen) for each in one] for one in spec.requests]
            self._in_claim.append([])
        fits = all(any(each.is_possible for each in one) for one in self._requests) and self._from_request(0)
        if fits and self._may_have_given_up:
            raise Unevaluated(
                "kube-scheduler gives up if a constraint keeps a request from getting all devices"
            )
        return fits

    def use_afterwards(self) -> Use:
        use = list(self._use_before)
        for each in self._taken:
            use[each.position] = _with_charge(use[each.position], each)
        return tuple(use)

    def _wish(
        self, claim: int, request: Request, constraints: list[tuple[Constraint, list[Attribute | None]]]
    ) -> _Wish:
        devices, matching = self._inventory.devices, candidates(self._view, request)
        count = len(matching) if request.wanted == ALL else request.wanted
        options = [each for each in matching if each.is_tolerated and self._has_room(each, request)]
        covering = [each for each in constraints if each[0].covers(request)]
        for option in options:
            device = devices[option.position]
            values = [device.attribute(constraint.attribute) for constraint, _ in covering]
            self._traits[option.position] += claim, request.name, device.shareable, device.capacities, *values
        return _Wish(claim, request, count, options, covering)

    def _from_request(self, index: int) -> bool:
        if index == len(self._requests):
            return True
        for passed_over, wish in enumerate(self._requests[index]):
            if wish.is_possible and len(self._in_claim[wish.claim]) + wish.wanted <= MAX_DEVICES_OF_A_CLAIM:
                if sum(map(len, self._in_claim)) + wish.wanted > MAX_DEVICES_OF_A_POD:
                    raise Unevaluated(f"the claims ask for more than {MAX_DEVICES_OF_A_POD} devices")
                if self._from_option(index, wish, 0, wish.wanted):
                    self.fallbacks += passed_over
                    return True
            if wish.request.wanted == ALL and wish.wanted and wish.constraints:
                self._may_have_given_up = True
        return False

    def _from_option(self, index: int, wish: _Wish, start: int, missing: int) -> bool:
        if not missing:
            return self._from_request(index + 1)
        for after, option in self._worth_trying(wish, start, missing):
            position, before, taken = option.position, self._use[option.position], len(self._taken)
            device, counters = self._inventory.devices[position], self._counters_for(position)
            for constraint, values in wish.constraints:
                values.append(device.attribute(constraint.attribute))
            self._in_claim[wish.claim].append(position)
            self._taken += [] if wish.request.admin_access else [option]
            self._use[position] = _with_charge(before, option)
            self._draw(counters, 1)
            if self._from_option(index, wish, after, missing - 1):
                return True
            self._draw(counters, -1)
            self._use[position] = before
            del self._taken[taken:]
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
            likeness = self._traits[option.position], self._use[option.position], given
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
        if self._inventory.devices[option.position].shareable:
            is_free = self._has_capacity(option)
        else:
            is_free = request.admin_access or self._use[option.position] is None
        return is_free and all(n <= self._left[counter] for counter, n in self._counters_for(option.position))

    def _has_capacity(self, option: Candidate) -> bool:
        together = _with_charge(self._use[option.position], option)
        capacities = self._inventory.devices[option.position].capacities
        return all(amount <= each.value for amount, each in zip(together, capacities, strict=True))

    def _counters_for(self, position: int) -> _Counters:
        """A device draws on its counters once, however many claims share it."""
        has_drawn = self._inventory.devices[position].shareable and self._use[position] is not None
        return () if has_drawn else self._inventory.consumes[position]

    def _draw(self, counters: _Counters, times: int) -> None:
        for counter, amount in counters:
            self._left[counter] -= times * amount


def _with_charge(taken: tuple[int, ...] | None, option: Candidate) -> tuple[int, ...]:
    return tuple(map(add, taken, option.charge)) if taken else option.charge
