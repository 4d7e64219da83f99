"""What an expression reads of a device. Devices that agree on that much need one evaluation between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from extender.model.dra.cel.syntax import HAS, INDEX, OPTIONAL_INDEX, Bind, Call, Literal, Loop, Name, Node


class _Level(IntEnum):
    """How far a value is from a single attribute or capacity."""

    VALUE = 0
    NAMES = 1  # device.attributes['gpu.nvidia.com']
    DOMAINS = 2  # device.attributes
    DEVICE = 3


@dataclass
class Reads:
    names: set[str] = field(default_factory=set)
    domains: set[str] = field(default_factory=set)  # those that it looks up by a literal
    any_name: bool = False  # it computes a name, or takes a map as a whole
    lists_domains: bool = False  # it can tell an absent domain from an empty one
    computes_domain: bool = False
    probes_domain: bool = False  # with `has` or `?`, to which Kubernetes says that every domain is there

    def take_whole(self, level: _Level) -> None:
        self.any_name |= level >= _Level.NAMES
        self.lists_domains |= level >= _Level.DOMAINS


def reads_of(tree: Node) -> Reads:
    reads = Reads()
    _take_whole(tree, {"device": _Level.DEVICE}, reads)
    return reads


def _take_whole(node: Node, levels: Mapping[str, _Level], reads: Reads) -> None:
    reads.take_whole(_level_of(node, levels, reads))


def _level_of(node: Node, levels: Mapping[str, _Level], reads: Reads) -> _Level:
    match node:
        case Name(name):
            return levels.get(name, _Level.VALUE)
        case Bind(name, value, body):
            return _level_of(body, {**levels, name: _level_of(value, levels, reads)}, reads)
        case Loop(name, over, _, start, step):
            _take_whole(over, levels, reads)
            _take_whole(start, levels, reads)
            _take_whole(step, {**levels, name: _Level.VALUE}, reads)
        case Call(function, (container, key)) if function in (INDEX, OPTIONAL_INDEX, HAS):
            _take_whole(key, levels, reads)
            level = _look_up(_level_of(container, levels, reads), key, function != INDEX, reads)
            return _Level.VALUE if function == HAS else level
        case Call("@in", (Literal() as key, container)):
            if (level := _level_of(container, levels, reads)) == _Level.NAMES:
                _look_up(level, key, True, reads)
            else:
                reads.take_whole(level)
        case Call(_, arguments):
            for each in arguments:
                _take_whole(each, levels, reads)
    return _Level.VALUE


def _look_up(level: _Level, key: Node, is_probe: bool, reads: Reads) -> _Level:
    text = key.text if isinstance(key, Literal) else None
    if level == _Level.DEVICE:
        return _Level.DOMAINS if text in ("attributes", "capacity", None) else _Level.VALUE
    if level == _Level.DOMAINS:
        reads.domains.update(filter(None, [text]))
        reads.computes_domain |= not text
        reads.probes_domain |= is_probe
        return _Level.NAMES
    if level == _Level.NAMES:
        reads.names.update(filter(None, [text]))
        reads.any_name |= not text
    return _Level.VALUE
