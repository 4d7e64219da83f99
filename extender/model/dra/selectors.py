"""Device selectors, which are CEL expressions. Like devices are evaluated once."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from extender.model.dra.capacity import Capacity
from extender.model.dra.slices import Attribute, Device
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.quantity import thousandths_of

if TYPE_CHECKING:
    from cel_expr_python import cel

MAX_LENGTH = 10 * 1024  # the API server's own limit
_SEMVER = re.compile(r"(\d{1,18})\.(\d{1,18})\.(\d{1,18})(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)
_QUOTED = re.compile(r"""['"]([\w.-]+)['"]""")
# By these an expression could reach an attribute without spelling its name: loops, sizes, whole maps,
# and keys that are put together.
_READS_UNNAMED = re.compile(
    r"""\b(all|exists\w*|map|filter|transform\w*|size)\s*\(|\{|\+(?=\s*['"])|['"]\s*\+"""
    r"""|[\w\])](?<!\bin)\s*\[(?!\s*\??\s*(['"])[\w./-]*\2\s*\])"""
)


class Unevaluated(Exception):
    """We cannot tell. The message says what stands in the way."""


class _Selector(NamedTuple):
    program: "cel.Expression"
    words: frozenset[str] | None  # it reads no attribute of another name. None if it may read any
    domains: tuple[str, ...]


def attributes_read(expression: str, published: frozenset[str]) -> frozenset[str]:
    """Those of the attribute names on which the answer may depend."""
    words = _compiled(expression).words
    return published if words is None else published & words


def selects(expression: str, device: Device) -> bool:
    words = _compiled(expression).words
    named = tuple(each for each in device.attributes.items() if words is None or each[0] in words)
    answer = _evaluate(expression, device.driver, device.shareable, named, device.capacities)
    if isinstance(answer, str):
        raise Unevaluated(f"the selector {excerpt(expression)} fails: {answer}")
    return answer


def _compiled(expression: str) -> _Selector:
    if isinstance(selector := _compile(expression), str):
        raise Unevaluated(f"the selector {excerpt(expression)} does not compile: {selector}")
    return selector


@lru_cache(maxsize=1024)  # far more than the workloads that are placed at one time have
def _compile(expression: str) -> _Selector | str:
    if len(expression) > MAX_LENGTH:
        return f"it is longer than {MAX_LENGTH:,} characters"
    try:
        program = _environment().compile(expression)
    except (RuntimeError, TypeError) as error:
        return _first_line(error)
    words = None if _READS_UNNAMED.search(expression) else frozenset(re.findall(r"\w+", expression))
    return _Selector(program, words, tuple(_QUOTED.findall(expression)))


@lru_cache(maxsize=16384)
def _evaluate(
    expression: str,
    driver: str,
    shareable: bool,
    named: tuple[tuple[str, tuple[Attribute, ...]], ...],
    capacities: tuple[Capacity, ...],
) -> bool | str:
    """Text says why there is no answer."""
    selector = _compiled(expression)
    # In Kubernetes, a domain that the device does not use is an empty map.
    attributes: dict[str, dict[str, object]] = {domain: {} for domain in (driver, *selector.domains)}
    capacity: dict[str, dict[str, object]] = {domain: {} for domain in attributes}
    try:
        for name, entries in named:
            for domain, kind, value in entries:
                if kind:
                    typed = _semver(str(value)) if kind == "version" else value
                    attributes.setdefault(domain, {})[name] = typed
        for each in capacities:
            capacity.setdefault(each.domain, {})[each.name] = {"quantity": each.value}
        facts = {"attributes": attributes, "capacity": capacity, "allowMultipleAllocations": shareable}
        answer = selector.program.eval(data={"device": {"driver": driver, **facts}}).value()
    except (RuntimeError, ValueError) as error:
        return _first_line(error)
    return answer if isinstance(answer, bool) else _first_line(answer)


def _first_line(problem: object) -> str:
    return excerpt(str(problem).partition("\n")[0], 120)


# Quantities and versions are passed as maps with one key, so that `==` compares them rightly.


def _quantity(text: str) -> dict[str, int]:
    amount = thousandths_of("quantity", text.removeprefix("-"))
    return {"quantity": -amount if text.startswith("-") else amount}


def _semver(text: str) -> dict[str, list[int | str]]:
    if not (match := _SEMVER.fullmatch(text)):
        raise InvalidInput(f"{excerpt(text)} is not a version such as 8.0.0")
    return {"semver": [*map(int, match.groups()[:3]), match[4] or ""]}


def _order(value: dict[str, Any]) -> tuple[object, ...]:
    if "quantity" in value:
        return (value["quantity"],)
    *numbers, prerelease = value["semver"]
    parts = [(0, int(part), "") if part.isdigit() else (1, 0, part) for part in prerelease.split(".")]
    return *numbers, not prerelease, parts


def _compare(one: dict[str, Any], other: dict[str, Any]) -> int:
    if one.keys() != other.keys():
        raise TypeError("a quantity cannot be compared with a version")
    return (_order(one) > _order(other)) - (_order(one) < _order(other))


def _thousandths(value: dict[str, int] | int) -> int:
    return value * 1000 if isinstance(value, int) else value["quantity"]


def _as_integer(value: dict[str, int]) -> int:
    if value["quantity"] % 1000:
        raise ValueError("the quantity is not an integer")
    return value["quantity"] // 1000


def _parses(read: Callable[[str], object], text: str) -> bool:
    try:
        read(text)
    except InvalidInput:
        return False
    return True


@cache
def _environment() -> "cel.Env":
    """Loaded on first use, so that a cluster with no claims does not pay its 17 MiB."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    dyn, flag, number, text = cel.Type.DYN, cel.Type.BOOL, cel.Type.INT, cel.Type.STRING
    # name: what it returns, its parameters, whether it is a method, and what it does
    functions: dict[str, tuple[cel.Type, list[cel.Type], bool, Callable[..., object]]] = {
        "quantity": (dyn, [text], False, _quantity),
        "isQuantity": (flag, [text], False, lambda each: _parses(_quantity, each)),
        "semver": (dyn, [text], False, _semver),
        "isSemver": (flag, [text], False, lambda each: _parses(_semver, each)),
        "compareTo": (number, [dyn, dyn], True, _compare),
        "isGreaterThan": (flag, [dyn, dyn], True, lambda one, other: _compare(one, other) > 0),
        "isLessThan": (flag, [dyn, dyn], True, lambda one, other: _compare(one, other) < 0),
        "add": (
            dyn,
            [dyn, dyn],
            True,
            lambda one, other: {"quantity": one["quantity"] + _thousandths(other)},
        ),
        "sub": (
            dyn,
            [dyn, dyn],
            True,
            lambda one, other: {"quantity": one["quantity"] - _thousandths(other)},
        ),
        "sign": (number, [dyn], True, lambda each: _compare(each, {"quantity": 0})),
        "isInteger": (flag, [dyn], True, lambda each: not each["quantity"] % 1000),
        "asInteger": (number, [dyn], True, _as_integer),
        "asApproximateFloat": (cel.Type.DOUBLE, [dyn], True, lambda each: each["quantity"] / 1000),
        "major": (number, [dyn], True, lambda each: each["semver"][0]),
        "minor": (number, [dyn], True, lambda each: each["semver"][1]),
        "patch": (number, [dyn], True, lambda each: each["semver"][2]),
    }
    return cel.NewEnv(
        variables={"device": dyn},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_strings.ExtStrings(),
            ext_optional.ExtOptional(),
            ext_lists.ExtLists(),
        ],
        functions=[cel.FunctionDecl(name, [cel.Overload(name, *how)]) for name, how in functions.items()],
    )
