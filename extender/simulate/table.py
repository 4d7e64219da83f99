"""A CSV file as spreadsheets and people save it: any encoding or delimiter, titles, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, TypeVar

from extender.model.errors import InvalidInput, excerpt, located
from extender.model.parsing.documents import decode_text, read_file

MAX_TABLE_MIB = 256  # millions of rows, and all are read into memory
_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 50  # room for a title and comments
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
# Three decimals are left out: 12.000 is twelve thousand in much of the world.
_PLAIN = re.compile(r"\+?(\d{1,18})(?:[.,](?:0{1,2}|0{4,}))?", re.ASCII)
_GROUPED = re.compile(r"([1-9]\d{0,2}([ ',.])\d{3}(?:\2\d{3}){0,4})(?:(?!\2)[.,]0+)?", re.ASCII)
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d{1,18})?[eE]\+?\d{1,2}", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_ASIDE = re.compile(r"#.*|```\w*|(?:grand )?total:?", re.IGNORECASE)
_MARKS = str.maketrans("\xa0\u202f\u2009\u2019", "   '")

_Record = TypeVar("_Record")


class Row(NamedTuple):
    cells: dict[str, str]
    delimiter: str

    def text(self, column: str) -> str:
        text = self._cell(column)
        return "" if text.lower() in _BLANKS else text

    def name(self, column: str) -> str:
        if not (text := self._cell(column)):
            raise InvalidInput(f"{column} is empty")
        return text

    def number(self, column: str, most: int) -> int:
        text = self.name(column)
        number = _whole_number(text.translate(_MARKS), self.delimiter)
        if number is None:
            raise InvalidInput(f"{column} {excerpt(text)} must be a whole number in plain digits, like 12000")
        if number > most:
            raise InvalidInput(f"{column} is {number}, above the limit of {most}")
        return number

    def _cell(self, column: str) -> str:
        text = self.cells.get(column, "")
        if _CONTROL.search(text):
            raise InvalidInput(f"{column} {excerpt(text)} holds a control character")
        return text


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str], read_row: Callable[[Row], _Record]
) -> list[_Record]:
    raw = read_file(path, MAX_TABLE_MIB)
    with located(path):
        lines = io.StringIO(decode_text(raw), newline=None).readlines()
        start, delimiter, header = _find_header(lines, required)
        if twice := [column for column in (*required, *optional) if header.count(column) > 1]:
            raise InvalidInput(f"line {start + 1}: the column {twice[0]} appears twice")
        if not (records := list(_records(lines, start + 1, delimiter, header, read_row))):
            raise InvalidInput("has no rows under its header")
    return records


def _find_header(lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    closest = list(required)
    for position, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        for delimiter in _DELIMITERS:
            header = [_column_name(cell) for cell in line.split(delimiter)]
            missing = [column for column in required if column not in header]
            if not missing:
                return position, delimiter, header
            closest = min(closest, missing, key=len)
    raise InvalidInput(f"expected a CSV header with {', '.join(required)}; found no {', '.join(closest)}")


def _records(
    lines: list[str], start: int, delimiter: str, header: list[str], read_row: Callable[[Row], _Record]
) -> Iterator[_Record]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells[len(header) :]):
                raise InvalidInput(f"{len(cells)} values under {len(header)} columns")
            if any(cells) and not _is_aside(cells, header):
                yield read_row(
                    Row(dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)), delimiter)
                )
            line = start + reader.line_num + 1
    except (InvalidInput, csv.Error) as error:
        raise InvalidInput(f"line {line}: {error}") from None


def _is_aside(cells: list[str], header: list[str]) -> bool:
    """A comment, a code fence, a row of totals, or the header again where two files were joined."""
    return bool(_ASIDE.fullmatch(cells[0])) or (
        _column_name(cells[0]) == header[0] and list(map(_column_name, cells)) == header
    )


def _column_name(cell: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", cell.lower()))


def _whole_number(text: str, delimiter: str) -> int | None:
    if plain := _PLAIN.fullmatch(text):
        return int(plain[1])
    if _SCIENTIFIC.fullmatch(text):
        number = Fraction(text.replace(",", "."))
        return number.numerator if number.denominator == 1 else None
    if not (grouped := _GROUPED.fullmatch(text)):
        return None
    digits, mark = grouped.groups()
    could_be_decimal = mark in ".," and mark != delimiter and digits == text and text.count(mark) == 1
    return None if could_be_decimal else int(digits.replace(mark, ""))
