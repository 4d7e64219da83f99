"""The functions that Kubernetes adds to CEL for quantities and versions.

Both are passed as maps with one key, so that `==` compares them rightly.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.quantity import thousandths_of

if TYPE_CHECKING:
    from cel_expr_python import cel

_NUMBER = r"(0|[1-9]\d{0,17})"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)


def quantity(text: str) -> dict[str, int]:
    amount = thousandths_of("quantity", text.removeprefix("-"))
    return {"quantity": -amount if text.startswith("-") else amount}


def semver(text: str, normalize: bool = False) -> dict[str, list[int | str]]:
    if not (match := _SEMVER.fullmatch(_normalized(text) if normalize else text)):
        raise InvalidInput(f"{excerpt(text)} is not a version such as 8.0.0")
    return {"semver": [*map(int, match.groups()[:3]), match[4] or ""]}


def _normalized(version: str) -> str:
    """For example, v8.09 becomes 8.9.0."""
    parts = [re.sub(r"^0+(?=\d)", "", part) for part in version.removeprefix("v").split(".", 2)]
    return ".".join(parts + ["0"] * (3 - len(parts)))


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


def _sum(one: dict[str, int], other: dict[str, int] | int, sign: int) -> dict[str, int]:
    return {
        "quantity": one["quantity"] + sign * (other * 1000 if isinstance(other, int) else other["quantity"])
    }


def _as_integer(value: dict[str, int]) -> int:
    if value["quantity"] % 1000:
        raise ValueError("the quantity is not an integer")
    return value["quantity"] // 1000


def _parses(read: Callable[..., object], *arguments: object) -> bool:
    try:
        read(*arguments)
    except InvalidInput:
        return False
    return True


class _Function(NamedTuple):
    run: Callable[..., object]
    # The library calls an overload only with just these types. A method's receiver comes first.
    overloads: tuple[tuple[type, ...], ...] = ((dict,),)
    is_method: bool = True


_OF_TEXT, _OF_TWO = ((str,),), ((dict, dict),)
_FUNCTIONS = {
    "quantity": _Function(quantity, _OF_TEXT, is_method=False),
    "isQuantity": _Function(partial(_parses, quantity), _OF_TEXT, is_method=False),
    "sign": _Function(lambda each: _compare(each, {"quantity": 0}), is_method=False),
    "semver": _Function(semver, (*_OF_TEXT, (str, bool)), is_method=False),
    "isSemver": _Function(partial(_parses, semver), (*_OF_TEXT, (str, bool)), is_method=False),
    "compareTo": _Function(_compare, _OF_TWO),
    "isGreaterThan": _Function(lambda one, other: _compare(one, other) > 0, _OF_TWO),
    "isLessThan": _Function(lambda one, other: _compare(one, other) < 0, _OF_TWO),
    "add": _Function(partial(_sum, sign=1), (*_OF_TWO, (dict, int))),
    "sub": _Function(partial(_sum, sign=-1), (*_OF_TWO, (dict, int))),
    "isInteger": _Function(lambda each: not each["quantity"] % 1000),
    "asInteger": _Function(_as_integer),
    "asApproximateFloat": _Function(lambda each: each["quantity"] / 1000),
    "major": _Function(lambda each: each["semver"][0]),
    "minor": _Function(lambda each: each["semver"][1]),
    "patch": _Function(lambda each: each["semver"][2]),
}
FUNCTION_NAMES = frozenset(_FUNCTIONS)


@cache
def environment() -> "cel.Env":
    """Loaded on first use, so that a cluster with no claims does not pay its 17 MiB."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    dyn = cel.Type.DYN
    types = {str: cel.Type.STRING, int: cel.Type.INT, bool: cel.Type.BOOL, dict: cel.Type.MAP}

    def overloads_of(name: str, function: _Function) -> list[cel.Overload]:
        return [
            cel.Overload(f"{name}{n}", dyn, [types[each] for each in taken], function.is_method, function.run)
            for n, taken in enumerate(function.overloads)
        ]

    return cel.NewEnv(
        variables={"device": dyn},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_strings.ExtStrings(),
            ext_optional.ExtOptional(),
            ext_lists.ExtLists(),
        ],
        functions=[cel.FunctionDecl(name, overloads_of(name, each)) for name, each in _FUNCTIONS.items()],
    )
