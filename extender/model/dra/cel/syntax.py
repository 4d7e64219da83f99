"""An expression's syntax tree. The CEL library gives it only as the protobuf message cel.expr.ParsedExpr."""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

INDEX, OPTIONAL_INDEX = "_[_]", "_[?_]"
HAS, LIST, MAP = "has", "[]", "{}"  # CEL's own tree has other nodes than calls for these


class Unsupported(Exception):
    """We do not evaluate such an expression. The message says why."""


class Literal(NamedTuple):
    text: str | None  # None unless it is a string or bytes


class Name(NamedTuple):
    name: str


class Call(NamedTuple):
    """Also an operator. A method's receiver is its first argument, and `a.b` reads as `a['b']`."""

    function: str
    arguments: tuple["Node", ...]


class Bind(NamedTuple):
    name: str
    value: "Node"
    body: "Node"


class Loop(NamedTuple):
    """What `all`, `exists`, `map` and the like expand to. Each step gives the accumulator's next value."""

    name: str
    over: "Node"
    accumulator: str
    start: "Node"
    step: "Node"


Node: TypeAlias = Literal | Name | Call | Bind | Loop
_Fields: TypeAlias = defaultdict[int, list[bytes]]  # by their numbers in CEL's syntax.proto


def read_tree(serialized: bytes) -> Node:
    """The message is packed in a google.protobuf.Any."""
    return _node(_fields(_fields(serialized)[2][0])[2][0])


def _node(message: bytes) -> Node:
    [(kind, [body])] = ((number, values) for number, values in _fields(message).items() if number != 2)
    parts = _fields(body)
    match kind:
        case 3:
            return Literal(_text(parts[6] or parts[7]) if parts[6] or parts[7] else None)
        case 4:
            return Name(_text(parts[1]))
        case 5:
            return Call(HAS if parts[3] else INDEX, (*_nodes(parts[1]), Literal(_text(parts[2]))))
        case 6:
            function = _text(parts[2])
            return Call(OPTIONAL_INDEX if function == "_?._" else function, _nodes(parts[1] + parts[3]))
        case 7:
            return Call(LIST, _nodes(parts[1]))
        case 8:
            return Call(
                MAP, _nodes([part for entry in map(_fields, parts[2]) for part in entry[3] + entry[4]])
            )
    over, start, step, result = _nodes(parts[2] + parts[4] + parts[6] + parts[7])
    if _text(parts[1]) == "#unused":  # cel.bind is a loop over nothing
        return Bind(_text(parts[3]), start, result)
    return Loop(_text(parts[1]), over, _text(parts[3]), start, step)


def _nodes(messages: list[bytes]) -> tuple[Node, ...]:
    return tuple(map(_node, messages))


def _text(values: list[bytes]) -> str:
    return b"".join(values).decode(errors="replace")


def _fields(message: bytes) -> _Fields:
    """Of a number, only that it is there."""
    found: _Fields = defaultdict(list)
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        number, wire_type = divmod(tag, 8)
        if wire_type == 2:
            length, position = _varint(message, position)
        elif wire_type == 0:
            length, position = 0, _varint(message, position)[1]
        else:
            length = 8 if wire_type == 1 else 4
        found[number].append(message[position : position + length])
        position += length
    return found


def _varint(message: bytes, position: int) -> tuple[int, int]:
    """With the position after it."""
    value = shift = 0
    while (byte := message[position]) & 0x80:
        value, shift, position = value | (byte & 0x7F) << shift, shift + 7, position + 1
    return value | byte << shift, position + 1
