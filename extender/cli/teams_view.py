"""The table by team and model on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from extender.cli.terminal import columns, plain
from extender.model.gpu.parts import from_gpus, gpus_text
from extender.placement.teams.standing import Standing

_ROWS = 20


def render_teams(standings: list[Standing], every_row: bool) -> Iterator[RenderableType]:
    rows = [each for each in standings if each.is_of_note]
    if not rows:
        return
    busiest = sorted(rows, key=lambda each: (-each.waiting, -each.used))[: None if every_row else _ROWS]
    shown = {(each.team, each.model) for each in busiest}
    table = columns("TEAM", "MODEL", "USED", "GUARANTEED", "BORROWED", "CAP", "WAITING", right=range(2, 7))
    for each in rows:
        if (each.team, each.model) in shown:
            table.add_row(
                plain(each.team, "bold"),
                plain(each.model),
                _gpus(each.used),
                _gpus(each.guaranteed),
                plain(_gpus(each.borrowed), "yellow" if each.borrowed else ""),
                plain(_gpus(each.cap), "red" if each.cap is not None and each.used > each.cap else ""),
                _gpus(each.waiting),
            )
    yield from ("", table)
    if len(rows) > len(shown):
        yield plain(f"{len(rows) - len(shown):,} more rows; see --all", "dim")


def _gpus(count: float | None) -> str:
    return "-" if count is None else gpus_text(from_gpus(count))
