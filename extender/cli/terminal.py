"""Text from a cluster or a file stays text on the terminal."""

import io
import json
import sys
from collections.abc import Collection
from dataclasses import fields
from typing import Any

import msgspec
import yaml
from pydantic.alias_generators import to_camel
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from extender.cli.options import Format
from extender.model.parsing.typed_text import printable


def plain(text: str, style: str = "") -> Text:
    """rich reads markup only in strings, never in a Text."""
    return Text(printable(text), style)


def console() -> Console:
    """Output that is piped is not folded, so that it can be searched."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000)


def show(*parts: RenderableType) -> None:
    """Without the spaces that rich pads the last column with."""
    screen = console()
    for segments in screen.render_lines(Group(*parts), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        screen.print(line, soft_wrap=True)


def columns(*headers: str, right: Collection[int] = ()) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headers))
    for index, header in enumerate(headers):
        table.add_column(plain(header), justify="right" if index in right else "left", overflow="fold")
    return table


def warn(text: str, label: str = "warning") -> None:
    print(printable(f"{label}: {text}"), file=sys.stderr)


def print_data(document: object, form: Format, one_of_many: bool = False) -> None:
    """In ASCII, so that no control character reaches the terminal."""
    text = json.dumps(document, indent=None if one_of_many else 2, default=_camel_case_fields)
    if form == "yaml":
        text = yaml.dump(
            json.loads(text), Dumper=yaml.CSafeDumper, sort_keys=False, explicit_start=one_of_many
        )
    print(text.rstrip("\n"), flush=True)


def _camel_case_fields(record: Any) -> object:
    if isinstance(record, msgspec.Struct):
        return msgspec.to_builtins(record)
    return {to_camel(field.name): getattr(record, field.name) for field in fields(record)}
