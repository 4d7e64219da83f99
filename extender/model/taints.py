"""Taints and the tolerations that excuse them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from extender.model.parsing.documents import Json

HARD_EFFECTS = ("NoSchedule", "NoExecute")
SOFT_EFFECTS = ("PreferNoSchedule",)
TOLERATION_OPERATORS = ("", "Equal", "Exists", "Gt", "Lt")
# Stricter than in a node selector: no plus sign and no leading zero.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def excuses(self, taint: Taint) -> bool:
        """An unknown operator counts as tolerating the taint. `are_in_doubt` says when that matters."""
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("", "Equal"):
            return self.value == taint.value
        if self.operator in ("Gt", "Lt"):
            found, bound = _int64(taint.value), _int64(self.value)
            if found is None or bound is None:
                return False
            return found > bound if self.operator == "Gt" else found < bound
        return True


def read_taints(holder: Json) -> tuple[Taint, ...]:
    """Of a node's spec, or of a device."""
    return tuple(
        Taint(t.get("key", ""), t.get("value", ""), t.get("effect", "")) for t in holder.get("taints", ())
    )


def read_tolerations(holder: Json) -> tuple[Toleration, ...]:
    """Of a pod's spec, or of a request for devices."""
    return tuple(
        Toleration(t.get("key", ""), t.get("operator", ""), t.get("value", ""), t.get("effect", ""))
        for t in holder.get("tolerations", ())
    )


def untolerated(
    taints: Iterable[Taint], tolerations: tuple[Toleration, ...], effects: tuple[str, ...]
) -> list[Taint]:
    return [
        taint
        for taint in taints
        if taint.effect in effects and not any(toleration.excuses(taint) for toleration in tolerations)
    ]


def are_in_doubt(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> bool:
    """Whether an effect or an operator that we do not know decides if the pod may run beside these taints."""
    known = [each for each in tolerations if each.operator in TOLERATION_OPERATORS]
    return any(
        taint.effect not in HARD_EFFECTS or any(each.excuses(taint) for each in tolerations)
        for taint in taints
        if taint.effect not in ("", *SOFT_EFFECTS) and not any(each.excuses(taint) for each in known)
    )


def _int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
