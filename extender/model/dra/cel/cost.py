"""The most work that an expression can take on one device, found without running it.

The CEL library cannot be interrupted, and a short expression can build gigabytes of text. The API server
has a limit of its own, but a manifest or a snapshot has not been through it. A unit is about 5 ns.
"""

import math
import re
from collections.abc import Mapping
from itertools import accumulate, zip_longest
from operator import mul
from typing import TypeAlias

from extender.model.dra.cel.library import FUNCTION_NAMES
from extender.model.dra.cel.syntax import (
    HAS,
    INDEX,
    LIST,
    MAP,
    OPTIONAL_INDEX,
    Bind,
    Call,
    Literal,
    Loop,
    Name,
    Node,
    Unsupported,
)
from extender.model.errors import excerpt

MAX_COST = 1_000_000
_NODE, _CALL_OF_PYTHON = 50, 2000
_REGEX_CHARACTER, _REGEX_REPEAT, _REGEX_UNICODE_CLASS = 200, 1000, 500_000  # to compile one

# The greatest length at each level of nesting: ['ab', 'c', 'd'] is (3, 2), and a number is ().
Shape: TypeAlias = tuple[int, ...]
# The API server allows 32 domains, 32 names in each, and values of 64 characters.
_TEXT: Shape = (64,)
_DEVICE: Shape = (4, 32, 32, *_TEXT)

_ELEMENT = {INDEX, OPTIONAL_INDEX, "first", "last"}
_CHOICE = {"_?_:_", "or", "orValue", "value", "dyn"}
_CONSTANT_TIME = {HAS, "_&&_", "_||_", "!_", "-_", "_-_", "_*_", "_/_", "_%_", "hasValue", "type"}
_ONE_PASS = {
    *("_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in"),
    *("size", "startsWith", "endsWith", "int", "uint", "double", "bool"),
}
_SEARCH = {"contains", "indexOf", "lastIndexOf"}
_NO_LONGER = {"lowerAscii", "upperAscii", "trim", "substring", "charAt", "reverse", "slice"}


def cost_of(tree: Node) -> int:
    """Raises Unsupported if it exceeds MAX_COST, or has a function whose cost we do not know."""
    return _estimate(tree, {"device": _DEVICE})[0]


def _estimate(node: Node, names: Mapping[str, Shape]) -> tuple[int, Shape]:
    cost, shape = _unchecked(node, names)
    if cost > MAX_COST or _size(shape) > MAX_COST:
        raise Unsupported("it could take too much time or memory")
    return cost + _NODE, shape


def _unchecked(node: Node, names: Mapping[str, Shape]) -> tuple[int, Shape]:
    match node:
        case Literal(text):
            return 0, () if text is None else (len(text),)
        case Name(name):
            return 0, names.get(name, ())
        case Bind(name, value, body):
            binding, shape = _estimate(value, names)
            cost, shape = _estimate(body, {**names, name: shape})
            return binding + cost, shape
        case Loop(name, over, accumulator, start, step):
            (before, items), (starting, first) = _estimate(over, names), _estimate(start, names)
            each, added = _estimate(step, {**names, name: _element(items), accumulator: first})
            turns = _length(items)
            return before + starting + turns * each, (turns * added[0], *added[1:]) if added else ()
        case Call(arguments=(Name("device"), Literal("driver"))) if _is_lookup_in_device(node, names):
            return 0, _TEXT
        case Call(_, arguments):
            estimates = [_estimate(each, names) for each in arguments]
            shapes = [shape for _, shape in estimates]
            cost, shape = _of_call(node, shapes)
            return cost + sum(cost for cost, _ in estimates), shape


def _is_lookup_in_device(call: Call, names: Mapping[str, Shape]) -> bool:
    """By identity, since a variable may hide the device."""
    return call.function == INDEX and names["device"] is _DEVICE


def _of_call(call: Call, shapes: list[Shape]) -> tuple[int, Shape]:
    function, sizes = call.function, [_size(each) for each in shapes]
    if function in (LIST, MAP):
        return 0, (len(shapes), *_widest(shapes))
    if function in _ELEMENT and shapes:
        return sum(sizes[1:]), _element(shapes[0])
    if function in _CHOICE:
        return 0, _widest(shapes)
    if function in _CONSTANT_TIME:
        return 0, ()
    if function in _ONE_PASS:
        return sum(sizes), ()
    if function in FUNCTION_NAMES:
        return _CALL_OF_PYTHON + _NODE * sum(sizes), (1, 4, sum(sizes)) if function == "semver" else _TEXT
    if function in _SEARCH:
        return math.prod(sizes), ()
    if function == "matches" and shapes:
        return _of_regex(call.arguments[-1], sizes[0]), ()
    shape = _built(function, shapes, sizes)
    return math.prod(sizes[:2]) * (function in ("replace", "split")) + sum(sizes) + _size(shape), shape


def _built(function: str, shapes: list[Shape], sizes: list[int]) -> Shape:
    """Of a new string or list."""
    match function, sizes:
        case "_+_", _:
            widest = _widest(shapes)
            return (sum(map(_length, shapes)), *widest[1:]) if widest else ()
        case "replace", [text, _, new, *_]:
            return (text * new,)
        case "join", [items, *separator]:
            return (items + _length(shapes[0]) * sum(separator),)
        case "split", [text, *_]:
            return text, text
        case "string" | "bytes", [text]:
            return (text + _length(_TEXT),)
        case _, [_, *_] if function in _NO_LONGER:
            return shapes[0]
    raise Unsupported(f"it calls {excerpt(function)}")


def _of_regex(pattern: Node, text_size: int) -> int:
    """RE2 matches in linear time, but first writes out each counted repeat, up to 1,000 copies."""
    if not isinstance(pattern, Literal) or (text := pattern.text) is None:
        raise Unsupported("its regular expression is not a literal")
    counts = [int(each) or 1 for each in re.findall(r"([0-9]{1,4}),?\}", text)]
    of_groups = [int(each) or 1 for each in re.findall(r"\)\{(?:[0-9]+,)?([0-9]{1,4})", text)]
    repeats = (len(text) + sum(counts)) * min(math.prod(of_groups), 1000) if of_groups else sum(counts)
    classes = len(re.findall(r"\\[pP]", text)) * min(math.prod(counts), 1000)
    compiling = len(text) * _REGEX_CHARACTER + repeats * _REGEX_REPEAT + classes * _REGEX_UNICODE_CLASS
    return compiling + text_size * (len(text) + repeats)


def _length(shape: Shape) -> int:
    return shape[0] if shape else 0


def _element(shape: Shape) -> Shape:
    """An attribute may be a version, which is a map that holds text."""
    return shape[1:] or _TEXT


def _size(shape: Shape) -> int:
    """Itself and all that it holds."""
    return 1 + sum(accumulate(shape, mul))


def _widest(shapes: list[Shape]) -> Shape:
    return tuple(map(max, zip_longest(*shapes, fillvalue=0)))
