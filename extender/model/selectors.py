"""Label selectors and node selector terms, as hashable values."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json

Labels: TypeAlias = Mapping[str, str]

_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_NODE_OPERATORS = (*_LABEL_OPERATORS, "Gt", "Lt")
_INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)
_ANY_LABELS = ("", "")
# Beyond this many values, filing a selector under each costs more than trying it on every pod.
_MAX_ANCHORS = 32


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()
    known: bool = True  # a newer Kubernetes may have operators that we do not

    def admits(self, value: str | None) -> bool:
        """An unknown operator rules nothing out. Ask `unknown_operator` before relying on a match."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if not self.known:
            return True
        bound = next(iter(self.values), "")
        if value is None or not _INTEGER.fullmatch(value) or not _INTEGER.fullmatch(bound):
            return False
        return int(value) > int(bound) if self.operator == "Gt" else int(value) < int(bound)


# All requirements must hold, so the empty selector matches everything.
Selector: TypeAlias = tuple[Requirement, ...]
NOTHING: Selector = (Requirement("", "In"),)


def matches(selector: Selector, labels: Labels) -> bool:
    return all(requirement.admits(labels.get(requirement.key)) for requirement in selector)


def anchors_of(selector: Selector) -> list[tuple[str, str]]:
    """Where to file a selector. Labels that it matches have exactly one of these among their anchors."""
    needed = next((each for each in selector if each.operator == "In"), None)
    if needed is None or len(needed.values) > _MAX_ANCHORS:
        return [_ANY_LABELS]
    return [(needed.key, value) for value in needed.values]


def anchors_among(labels: Labels) -> set[tuple[str, str]]:
    return {_ANY_LABELS, *labels.items()}


def unknown_operator(*selectors: Selector) -> str | None:
    """The first one, in words for a message."""
    unknown = (each for selector in selectors for each in selector if not each.known)
    return next((f"the selector operator {excerpt(each.operator)}" for each in unknown), None)


def equal_to(labels: Labels) -> Selector:
    return tuple(Requirement(key, "In", frozenset((value,))) for key, value in labels.items())


def label_selector(raw: Json | None) -> Selector:
    """As in the API: an absent selector matches nothing."""
    if raw is None:
        return NOTHING
    expressions = _requirements(raw.get("matchExpressions", ()), _LABEL_OPERATORS)
    return equal_to(raw.get("matchLabels", {})) + expressions


class NodeTerm(NamedTuple):
    """Requirements on a node's labels and on its name. An empty term matches no node."""

    labels: Selector
    names: Selector

    @property
    def requirements(self) -> Selector:
        return self.labels + self.names


def node_term(raw: Json) -> NodeTerm:
    return NodeTerm(
        _requirements(raw.get("matchExpressions", ()), _NODE_OPERATORS),
        _requirements(raw.get("matchFields", ()), ("In", "NotIn")),
    )


def _requirements(expressions: Iterable[Json], operators: tuple[str, ...]) -> Selector:
    return tuple(
        Requirement(raw.get("key", ""), raw["operator"], frozenset(raw.get("values", ())))
        if raw.get("operator") in operators
        else Requirement(raw.get("key", ""), raw.get("operator", ""), known=False)
        for raw in expressions
    )


_CLAUSES = re.compile(r"((?:\([^()]*+\)|[^,])*+),")  # a comma inside brackets ends none
_CLAUSE = re.compile(
    r"\s*(?:(?P<absent>!)\s*)?(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?\s*",
    re.ASCII,
)


def selector_from_text(text: str) -> Selector:
    """The form that `kubectl --selector` takes: `pool=gpu,zone in (a,b),!spot`."""
    selector = []
    for clause in _CLAUSES.findall(f"{text},") if text.strip() else ():
        match = _CLAUSE.fullmatch(clause)
        if not match or (match["absent"] and (match["sign"] or match["set"])):
            raise InvalidInput(f"{excerpt(clause)} is not a selector such as pool=gpu or zone in (a,b)")
        if match["sign"] or match["set"]:
            negated = match["sign"] == "!=" or match["set"] == "notin"
            values = frozenset(
                value.strip() for value in (match["value"] or match["values"] or "").split(",")
            )
            selector.append(Requirement(match["key"], "NotIn" if negated else "In", values))
        else:
            selector.append(Requirement(match["key"], "DoesNotExist" if match["absent"] else "Exists"))
    return tuple(selector)
