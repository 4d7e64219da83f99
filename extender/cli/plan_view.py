"""A rebalancing plan and its outcomes, for the terminal and as JSON."""

from extender.cli.terminal import columns, plain, show
from extender.model.parsing.documents import Json
from extender.rebalance.execution.mover import MoveResult
from extender.rebalance.planning.plan import Move, Plan

_STYLES = {"moved": "green", "skipped": "yellow"}


def move_fields(move: Move) -> Json:
    return {
        "pod": move.pod.full_name,
        "from": move.pod.node,
        "to": move.to,
        "reason": f"{move.plugin}: {move.reason}",
        "steered": move.steered,
    }


def outcome_fields(outcome: MoveResult) -> Json:
    ending = {"result": outcome.result, "detail": outcome.detail, "landedOn": outcome.landed_on}
    return move_fields(outcome.move) | ending


def show_plan(plan: Plan, applies: bool) -> None:
    table = columns("POD", "FROM", "TO", "REASON")
    for move in plan.moves:
        fields = move_fields(move)
        to = f"{move.to}{'' if move.steered else ' (not steered)'}" if move.to else "-"
        table.add_row(*map(plain, (fields["pod"], fields["from"], to, fields["reason"])))
    show(table if plan.moves else plain("No moves planned."))
    if plan.notes:
        show(plain(""), *(plain(note, "dim") for note in plan.notes))
    if plan.moves:
        show(plain(""), plain("Moving:" if applies else "Nothing was evicted. --apply makes these moves."))


def show_outcome(outcome: MoveResult) -> None:
    detail = outcome.detail or (
        f"the replacement is Ready on {outcome.landed_on}" if outcome.landed_on else "evicted"
    )
    result = plain(f"{outcome.result:10}", _STYLES.get(outcome.result, "red"))
    show(result + plain(f"{outcome.move.pod.full_name}: {detail}"))
