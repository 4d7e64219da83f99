"""One plugin's turn at the draft. Plugins nominate pods; this decides whether each may go, and where."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

from extender.cluster.arrays import Mask
from extender.model.pod.record import Pod
from extender.model.selectors import selector_from_text
from extender.placement.filters.held_room import would_delay
from extender.placement.filters.node_match import selects
from extender.placement.hosts import possible_hosts
from extender.placement.seats import size_order
from extender.rebalance.planning.allowance import MAX_MOVES, Allowance
from extender.rebalance.planning.destinations import Destinations, every_preference, firm_preferences
from extender.rebalance.planning.draft import Draft, Step
from extender.rebalance.planning.notes import Notes
from extender.rebalance.planning.plan import Batch, Beneficiary, Move
from extender.rebalance.policy.protections import Protections
from extender.rebalance.state.cautions import Cautions
from extender.rebalance.state.residents import Resident

# Replicas fail alike, and trying each would make a large cluster's round many times as long.
_FAILURES_PER_CONTROLLER = 3
# Once room runs short, each further node would be tried almost to its last pod.
_MAX_TAKEN_BACK = MAX_MOVES


class RoundIsFull(Exception):
    """No further move is allowed."""


class Goal(NamedTuple):
    reason: str
    nodes: Mask  # where the replacement would serve it
    balances: bool = True  # as opposed to ending a violation
    keeps_preferences: bool = True  # without it, a move minds only soft taints and whole cards
    urgent: bool = False  # it outranks the goals of other plugins
    widest: Mask | None = None  # if known: every node that later goals of the turn could offer a replica


@dataclass
class Round:
    """What the turns share."""

    draft: Draft
    destinations: Destinations
    allowance: Allowance
    cautions: Cautions
    # From each enabled plugin: the nodes from which it would not want to move a given pod again.
    welcomes: list[Callable[[Resident], Mask | None]] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)
    batches: list[Batch] = field(default_factory=list)


class Turn:
    def __init__(self, shared: Round, plugin: str, protections: Protections) -> None:
        self.draft = shared.draft
        self.destinations = shared.destinations
        self.allowance = shared.allowance
        self.cautions = shared.cautions
        self.protections = protections
        self._round = shared
        self._plugin = plugin
        self._failures: dict[tuple[str, str], set[str]] = defaultdict(set)  # UIDs, by controller
        self._hopeless: set[tuple[str, str]] = set()
        self._taken_back = 0
        fit_selector = selector_from_text(protections.args.node_selector if protections.args.node_fit else "")
        self._fit_nodes = selects(self.draft.cluster.nodes, fit_selector, self.draft.every_slot)

    def note(self, text: str, resident: Resident | None = None) -> None:
        self._round.notes.add(self._plugin, text, resident.pod if resident else None)

    def objection(self, resident: Resident) -> str | None:
        """What forbids moving the pod to another node, wherever that is."""
        return (
            self.protections.reason(resident)
            or (None if resident.is_replaced_elsewhere else "no controller would replace it on another node")
            or self.cautions.reason(resident, relocates=True)
            or self.allowance.refusal([resident.pod])
        )

    def has_given_up_on(self, resident: Resident) -> bool:
        return resident.controller_key in self._hopeless or self._taken_back > _MAX_TAKEN_BACK

    def move(self, resident: Resident, goal: Goal) -> Pod | None:
        """The replacement as placed, if the move is kept."""
        if not goal.balances and not resident.is_replaced_elsewhere:
            self.remove(resident, goal.reason)
        elif self.has_given_up_on(resident):
            return None
        elif reason := self.objection(resident):
            self.note(reason, resident)
        elif isinstance(steps := self.try_together([resident], goal), list):
            self.keep(steps)
            return steps[0].placed
        return None

    def try_together(self, residents: list[Resident], goal: Goal) -> list[Step] | Resident:
        """Moves all in the draft, for the caller to keep or take back; or none, and returns the obstacle."""
        if hopeless := next(filter(self.has_given_up_on, residents), None):
            return hopeless
        steps: list[Step] = []
        for resident in sorted(residents, key=lambda each: size_order(each.pod, each.gpus), reverse=True):
            if isinstance(step := self._step_for(resident, goal), str):
                self.note(step, resident)
                self.take_back(steps)
                # It counts against its replicas only if it also fails without the others' moves.
                if not steps or isinstance(self._step_for(resident, goal), str):
                    self._count_failure(resident, goal)
                return resident
            self.draft.take(step)
            steps.append(step)
        return steps

    def take_back(self, steps: list[Step]) -> None:
        self.draft.take_back(steps)
        self._taken_back += len(steps)
        if self._taken_back > _MAX_TAKEN_BACK:
            self.note(f"stopped after trying {_MAX_TAKEN_BACK:,} moves that it could not keep")

    def checkpoint(self) -> Callable[[], None]:
        """Returns what forgets the failures from here on, for when the room that they lacked comes back."""
        saved = deepcopy((self._failures, self._hopeless))

        def restore() -> None:
            self._failures, self._hopeless = saved

        return restore

    def _count_failure(self, resident: Resident, goal: Goal) -> None:
        failures = self._failures[controller := resident.controller_key]
        failures.add(resident.pod.uid)
        if len(failures) >= _FAILURES_PER_CONTROLLER or not self._could_ever_go(resident, goal.widest):
            self._hopeless.add(controller)

    def _could_ever_go(self, resident: Resident, nodes: Mask | None) -> bool:
        """Whether any of the nodes could host it. Often the only empty ones are tainted."""
        if nodes is None:
            return True
        return bool(nodes[possible_hosts(self.destinations.state(resident, self.draft.every_slot))].any())

    def _step_for(self, resident: Resident, goal: Goal) -> Step | str:
        draft, destinations = self.draft, self.destinations
        helpful = goal.nodes & draft.open & self._fit_nodes
        helpful[draft.slot_of(resident)] = False
        kept = None
        if goal.balances:
            kept = every_preference if goal.keeps_preferences else firm_preferences
            helpful &= draft.in_scope
            for welcomed in (welcomes(resident) for welcomes in self._round.welcomes if not goal.urgent):
                helpful &= True if welcomed is None else welcomed
        placed = destinations.find(resident, helpful & self._has_room_for(resident), kept)
        if isinstance(placed, str):
            return placed
        slot_of = draft.cluster.nodes.slot_of
        move = self._as_move(resident, placed, goal.reason)._replace(
            steered_to=placed if destinations.steers(resident) else None,
            helps_on=lambda node: bool(helpful[slot_of(node)]),
        )
        return Step(move, placed)

    def _has_room_for(self, resident: Resident) -> Mask:
        """Never in held room, even if its priority or its scheduler would let the replacement take that."""
        room = self.draft.has_room_now(resident.pod)
        if held := self.draft.cluster.holds.held():
            room &= ~would_delay(self.destinations.state(resident, self.draft.every_slot), held)
        return room

    def keep(
        self, steps: Iterable[Step], beneficiaries: Iterable[Beneficiary] = (), budgeted: bool = True
    ) -> None:
        moves = [step.move for step in steps]
        for move in moves:
            self.allowance.charge(move.pod, budgeted)
        self._round.batches.append(Batch(moves, tuple(beneficiaries)))
        if reason := self.allowance.used_up():
            raise RoundIsFull(reason)

    def remove(self, resident: Resident, reason: str) -> None:
        """The eviction is itself the goal. Only a Ready pod's replacement must have a place."""
        budgeted = self._is_budgeted(resident)
        refusal = (
            self.protections.reason(resident)
            or self.cautions.reason(resident, relocates=False)
            # We know no tolerations of a pod that is too large to read, so it may only seem misplaced.
            or (not resident.pod.finished and self.destinations.replacement(resident).too_large)
            or self.allowance.refusal([resident.pod], budgeted)
            or self._node_fit_refusal(resident)
        )
        if refusal:
            self.note(refusal, resident)
            return
        placed = None
        if resident.is_replaced_elsewhere and not resident.pod.finished:
            has_room = self._has_room_for(resident)
            has_room[self.draft.slot_of(resident)] = True  # its own
            found = self.destinations.likeliest(resident, self.draft.open & has_room)
            if isinstance(found, str) and resident.ready:
                self.note(found, resident)
                return
            placed = None if isinstance(found, str) else found
        self.draft.take(step := Step(self._as_move(resident, placed, reason), placed))
        self.keep([step], budgeted=budgeted)

    def _as_move(self, resident: Resident, placed: Pod | None, reason: str) -> Move:
        replacement = self.destinations.replacement(resident) if placed else None
        applied = self.destinations.rules_for(resident) if placed else ()
        return Move(resident, replacement, placed.node if placed else None, self._plugin, reason, applied)

    def _is_budgeted(self, resident: Resident) -> bool:
        """As the Eviction API decides it."""
        if resident.pod.finished or resident.pending:
            return False
        budgets = self.draft.cluster.budgets.charged_for(resident.pod)
        return resident.ready or len(budgets) != 1 or not budgets[0].lets_unready_go

    def _node_fit_refusal(self, resident: Resident) -> str | None:
        if not self.protections.args.node_fit:
            return None
        others = self.draft.open & self._fit_nodes
        others[self.draft.slot_of(resident)] = False
        fits = self.destinations.filter(resident, self.draft.every_slot[others]).passing.any()
        return None if fits else "nodeFit: it fits no other node"
