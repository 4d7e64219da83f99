"""Device selectors, which are CEL expressions. Like devices are evaluated once."""

import threading
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from cachetools import LRUCache

from extender.model.dra.capacity import Capacity
from extender.model.dra.cel.cost import cost_of
from extender.model.dra.cel.library import environment, semver
from extender.model.dra.cel.reads import Reads, reads_of
from extender.model.dra.cel.syntax import Unsupported, read_tree
from extender.model.dra.slices import Attribute, Device
from extender.model.errors import excerpt

if TYPE_CHECKING:
    from cel_expr_python import cel

MAX_LENGTH = 10 * 1024  # the API server's own limit

_Attributes: TypeAlias = tuple[tuple[str, tuple[Attribute, ...]], ...]  # by name


class Unevaluated(Exception):
    """We cannot tell. The message says what stands in the way."""


class _Selector(NamedTuple):
    program: "cel.Expression"
    cost: int
    reads: Reads


# Bounded by characters, each of which can take hundreds of bytes. It holds a thousand usual selectors.
_COMPILED: LRUCache[str, tuple[int, _Selector | str]] = LRUCache(200_000, getsizeof=lambda each: each[0])
_COMPILING = threading.Lock()  # the rebalancer plans in a thread


def attributes_read(expression: str, published: frozenset[str]) -> frozenset[str]:
    """Those of the attribute names on which the answer may depend."""
    reads = _compiled(expression).reads
    return published if reads.any_name else published & reads.names


def selector_cost(expression: str) -> int:
    """At most, on one device."""
    return _compiled(expression).cost


def selects(expression: str, device: Device) -> bool:
    reads = _compiled(expression).reads
    named = tuple(each for each in device.attributes.items() if reads.any_name or each[0] in reads.names)
    answer = _evaluate(expression, device.driver, device.shareable, named, device.capacities)
    if isinstance(answer, str):
        raise Unevaluated(f"the selector {excerpt(expression)} fails: {answer}")
    return answer


def _compiled(expression: str) -> _Selector:
    if len(expression) > MAX_LENGTH:
        raise Unevaluated(f"the selector {excerpt(expression)} is longer than {MAX_LENGTH:,} characters")
    with _COMPILING:
        if (known := _COMPILED.get(expression)) is None:
            known = _COMPILED[expression] = len(expression), _compile(expression)
    if isinstance(selector := known[1], str):
        raise Unevaluated(f"the selector {excerpt(expression)} {selector}")
    return selector


def _compile(expression: str) -> _Selector | str:
    try:
        # The library's type check can take a second, and refuses `1 < 2.0`, which Kubernetes allows.
        program = environment().compile(expression, disable_check=True)
        tree = read_tree(program.serialize())
        cost, reads = cost_of(tree), reads_of(tree)
    except (RuntimeError, TypeError) as error:
        return f"does not compile: {_first_line(error)}"
    except Unsupported as error:
        return f"is not supported: {error}"
    if reads.probes_domain and (reads.lists_domains or reads.computes_domain):
        return "is not supported: it tests for a domain in two ways"
    return _Selector(program, cost, reads)


@lru_cache(maxsize=16384)
def _evaluate(
    expression: str, driver: str, shareable: bool, named: _Attributes, capacities: tuple[Capacity, ...]
) -> bool | str:
    """Text says why there is no answer."""
    program, _, reads = _compiled(expression)
    # In Kubernetes an absent domain is not listed, but looking it up gives an empty map. Our maps do only one
    # of the two. Where that matters the lookup fails, so the answer is never wrong.
    domains = () if reads.lists_domains else (driver, *reads.domains)
    attributes: dict[str, dict[str, object]] = {domain: {} for domain in domains}
    capacity: dict[str, dict[str, object]] = {domain: {} for domain in domains}
    try:
        for name, entries in named:
            for domain, kind, value in entries:
                if not kind:
                    return f"the type of the attribute {excerpt(name)} is unknown"
                attributes.setdefault(domain, {})[name] = semver(str(value)) if kind == "version" else value
        for each in capacities:
            capacity.setdefault(each.domain, {})[each.name] = {"quantity": each.value}
        facts = {"attributes": attributes, "capacity": capacity, "allowMultipleAllocations": shareable}
        answer = program.eval(data={"device": {"driver": driver, **facts}}).value()
    except (RuntimeError, ValueError) as error:
        return _first_line(error)
    return answer if isinstance(answer, bool) else _first_line(answer)


def _first_line(problem: object) -> str:
    return excerpt(str(problem).partition("\n")[0], 120)
