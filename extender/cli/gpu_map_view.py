"""The GPU map on the terminal."""

import math
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from extender.cli.terminal import columns, plain
from extender.model.parsing.quantity import amount_text
from extender.placement.survey.gpu_map import Model, NodeCards, model_title

_STATES = ("used", "partly used", "free", "stranded", "held")
_COLOURS = ("blue", "cyan", "green", "red", "yellow")
_GLYPHS, _ASCII_GLYPHS = "\u25a0\u25e7\u25a1\u00d7\u25cb", "#+.xo"
_MAX_CELLS = 16  # keeps a row short; on a larger node a cell stands for several cards
_ROWS = 32  # of the map, shared between the models
_MIN_ROWS_PER_MODEL = 4  # three states of a node, and one row for the rest


def render(models: list[Model], every_node: bool, encoding: str) -> Iterator[RenderableType]:
    if not models:
        yield plain("No node has an allocatable GPU. Is a device plugin or a DRA driver running?")
        return
    glyphs = _GLYPHS if encoding.startswith("utf") else _ASCII_GLYPHS
    yield from (_totals(models), "")
    table, most = columns("", "", ""), max(_ROWS // len(models), _MIN_ROWS_PER_MODEL)
    for model in models:
        table.add_row(plain(model_title(model), "bold"))
        for row in _rows(model.nodes, len(model.nodes) if every_node else most, glyphs):
            table.add_row(*row)
    legend = [
        Text(f"{g} {state}", colour) for g, state, colour in zip(glyphs, _STATES, _COLOURS, strict=True)
    ][: None if any(model.held for model in models) else -1]
    yield from (table, "", Text("  ").join(legend))


def _rows(nodes: list[NodeCards], most: int, glyphs: str) -> Iterator[tuple[Text, Text, Text]]:
    groups = _alike(nodes) if len(nodes) > most else [[node] for node in nodes]
    if len(groups) <= most:
        yield from (_row(group, glyphs) for group in groups)
        return
    # Stranded cards are rare and matter most, so their worst case comes before the commonest states.
    worst = max(groups, key=_stranded)
    ranked = sorted(groups, key=lambda group: (not (group is worst and _stranded(group)), -len(group)))
    rest = [node for group in ranked[most - 1 :] for node in group]
    yield from (_row(group, glyphs) for group in groups if any(group is kept for kept in ranked[: most - 1]))
    note = f"{sum(node.free for node in rest):,} free, {_stranded(rest):,} stranded; see --all"
    yield plain(f"  {len(rest):,} more nodes", "dim"), Text(), plain(note, "dim")


def _stranded(nodes: list[NodeCards]) -> int:
    return sum(node.stranded for node in nodes)


def _totals(models: list[Model]) -> Table:
    held = ["HELD"] if any(model.held for model in models) else []
    titles = "MODEL", "MiB", "NODES", "USED", "FREE", "STRANDED", *held, "LARGEST FIT"
    table = columns(*titles, right=range(1, len(titles) - 1))
    for model in models:
        table.add_row(
            plain(model_title(model), "bold"),
            str(model.memory_mib or "?"),
            f"{len(model.nodes):,}",
            f"{model.used:,}",
            Text(f"{model.free:,}", "green" if model.free else ""),
            Text(f"{model.stranded:,}", "red" if model.stranded else ""),
            *(Text(f"{model.held:,}", "yellow" if model.held else "") for _ in held),
            _size(model.largest_fit) if model.largest_fit else "none",
        )
    return table


def _size(node: NodeCards) -> str:
    unit = 2**30 if node.free_memory_bytes >= 2**30 else 2**20
    memory = amount_text("memory", node.free_memory_bytes // unit * unit)
    return f"{node.free} GPU {node.free_millicores // 100 / 10:g} CPU {memory}"


def _counts(node: NodeCards) -> tuple[int, ...]:
    return node.used, node.partly_used, node.free, node.stranded, node.held


def _alike(nodes: list[NodeCards]) -> list[list[NodeCards]]:
    groups: dict[object, list[NodeCards]] = {}
    for node in nodes:
        groups.setdefault((_counts(node), node.stranded_by, node.held_for), []).append(node)
    return list(groups.values())


def _row(nodes: list[NodeCards], glyphs: str) -> tuple[Text, Text, Text]:
    node = nodes[0]
    per_cell = max(sum(_counts(node)) / _MAX_CELLS, 1)
    cells = zip(glyphs, _counts(node), _COLOURS, strict=True)
    cards = Text.assemble(*((glyph * math.ceil(count / per_cell), colour) for glyph, count, colour in cells))
    notes = [f"{node.free:,} of {sum(_counts(node)):,} free"] if per_cell > 1 else []
    notes += [node.stranded_by] if node.stranded_by else []
    notes += [f"held for {node.held_for}"] if node.held_for else []
    name = f"{len(nodes):,} nodes" if len(nodes) > 1 else node.name
    return plain(f"  {name}"), cards, plain("; ".join(notes), "dim")
