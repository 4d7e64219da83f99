"""What a rule is: a function from a cycle state to refusals, and what it declares about itself."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import NamedTuple, TypeAlias

from extender.cluster.arrays import Mask
from extender.placement.cycle_state import CycleState


class Status(Enum):
    UNRESOLVABLE = auto()
    RESOLVABLE = auto()  # by removing pods
    NOT_EVALUATED = auto()  # we do not know, which does not mean that the pod does not fit


class Miss(NamedTuple):
    """How near one refused candidate came."""

    row: int  # its position among the cycle state's candidates
    fact: str
    fix: str


class Refusal(NamedTuple):
    """kube-scheduler lists each distinct reason in the pod's event, so a reason never varies by node."""

    reason: str
    status: Status = Status.UNRESOLVABLE
    # The nearest miss among some of the refused candidates. Call it before the cluster changes.
    detail: Callable[[Mask], Miss] | None = None
    brief: str = ""  # the reason without its advice, for where the advice does not apply

    @property
    def resolvable(self) -> bool:
        return self.status is Status.RESOLVABLE

    @property
    def unevaluated(self) -> bool:
        return self.status is Status.NOT_EVALUATED


# Each refusal with the candidates that it applies to.
Refusals: TypeAlias = Iterable[tuple[Refusal, Mask]]


class Scope(Flag):
    """Where a rule applies. The built-in scheduler applies every rule that is STOCK or OURS."""

    STOCK = auto()  # to predict a kube-scheduler that does not call us
    OURS = auto()  # in the verbs, since kube-scheduler does not know it
    # In the verbs only if the policy says so, since kube-scheduler sees pods in flight before we do.
    RECHECKED = auto()
    INDISPENSABLE = auto()  # in the verbs even under `shadow` and `passThrough`
    BUILT_IN = auto()  # in the built-in scheduler alone, and not in the tools
    TOP = auto()  # it stops any pod whatever its labels, so `top` shows the GPUs behind it as stranded


class Reads(Flag):
    """What a rule's answer depends on, for callers that need only some of the rules."""

    NOTHING_SPECIAL = 0
    # Whether the node could ever host the pod. It may read only the pod's fields in `possible_hosts`'s key.
    FIXED_FACTS = auto()
    PODS_ON_NODE = auto()  # so a pod that has been promised room on the node can be in the way
    PODS_IN_DOMAIN = auto()  # likewise, on any node of its zone or other topology domain
    HELD_ROOM = auto()  # so whoever chooses the room to hold leaves it out


class Wakes(Flag):
    """What may help a pod that the rule refused. A node that changes, or that a pod leaves, always may."""

    NOTHING_ELSE = 0
    OTHER_NODES = auto()  # a change on one node can open another
    POD_PLACED = auto()
    CATALOG = auto()  # a change to namespaces or storage


@dataclass(frozen=True, eq=False)
class Rule:
    refusals: Callable[[CycleState], Refusals]
    scope: Scope
    reads: Reads
    wakes: Callable[[CycleState], Wakes]
    needs_catalog: bool  # so a process that watches only nodes and pods must leave it out

    def __call__(self, state: CycleState) -> Refusals:
        return self.refusals(state)


_DECLARED: list[Rule] = []


def rule(
    scope: Scope,
    reads: Reads = Reads.NOTHING_SPECIAL,
    wakes: Callable[[CycleState], Wakes] = lambda state: Wakes.NOTHING_ELSE,
    needs_catalog: bool = False,
) -> Callable[[Callable[[CycleState], Refusals]], Rule]:
    def declare(refusals: Callable[[CycleState], Refusals]) -> Rule:
        _DECLARED.append(declared := Rule(refusals, scope, reads, wakes, needs_catalog))
        return declared

    return declare


def rules_reading(what: Reads) -> list[Rule]:
    """For rules that build on other rules, and so cannot import the list of all."""
    return [each for each in _DECLARED if each.reads & what]


def when(condition: object, wakes: Wakes) -> Wakes:
    return wakes if condition else Wakes.NOTHING_ELSE
