"""JSON and YAML as people save it: any BOM, UTF-16, CRLF, several documents."""

import json
import re
import sys
from collections.abc import Hashable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeAlias

import orjson
import yaml
from bs4.dammit import UnicodeDammit

from extender.model.errors import InvalidInput, excerpt, located

Json: TypeAlias = dict[str, Any]

STANDARD_INPUT = Path("-")
MIB = 2**20
MAX_DEPTH = 100  # deeper than any field that we read, and safe to recurse into
MAX_ALIASED_VALUES = 1_000_000  # ample for real anchors, and it stops an alias bomb

_BLANK = re.compile(r"\s*")
_BEFORE_VALUE = re.compile(r"^[ \xa0-]*(?:\w[\w./-]*:[ \xa0]*)?", re.MULTILINE)


def decode_text(raw: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark, or else Windows-1252."""
    if not raw:  # the library would log that it could not be decoded
        return ""
    text = UnicodeDammit(raw, user_encodings=[json.detect_encoding(raw), "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise InvalidInput("the text has a NUL character: it is binary, or not valid utf-16")
    # Files joined with `cat` carry a mark at each seam; DOS tools end a file with Ctrl-Z.
    return text.replace("\ufeff", "").rstrip("\x1a")


def read_file(path: Path, max_mib: int) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            too_large = path != STANDARD_INPUT and path.stat().st_size > max_mib * MIB
            raw = b"" if too_large else file.read(max_mib * MIB + 1)  # a pipe has no size
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None
    if too_large or len(raw) > max_mib * MIB:
        raise InvalidInput(f"{path}: larger than the limit of {max_mib} MiB")
    return raw


def read_documents(path: Path, max_mib: int, as_typed: bool = False) -> list[Any]:
    raw = read_file(path, max_mib)
    with located(path):
        return parse_documents(decode_text(raw), as_typed)


def parse_documents(text: str, as_typed: bool = False, max_aliased: int = MAX_ALIASED_VALUES) -> list[Any]:
    """Every document of a JSON or YAML text that is not empty.

    `as_typed` keeps YAML's numbers and flags as text, for a reader that knows which fields are which:
    the label values `1.10` and `no` are not `1.1` and `false`.
    """
    if text.lstrip().startswith(("{", "[")):
        try:
            return _parse_json(text)
        except RecursionError:
            raise InvalidInput(f"nested deeper than {MAX_DEPTH} levels") from None
        except ValueError:
            pass  # YAML's flow style starts alike, and its errors give the line as well.
    if "\xa0" in text:  # text copied from a web page has no-break spaces in indents and after keys
        text = _BEFORE_VALUE.sub(lambda start: start[0].replace("\xa0", " "), text)
    return _parse_yaml(text, _TextLoader if as_typed else _Loader, max_aliased)


def parse_as_go(text: str) -> list[Any]:
    """As Kubernetes' programs read their own files: JSON as YAML, `n` as false, and `1e3` as a number."""
    return _parse_yaml(text, _GoLoader, MAX_ALIASED_VALUES)


def _parse_yaml(text: str, loader: "type[_Loader]", max_aliased: int) -> list[Any]:
    try:
        _check_yaml_size(text, max_aliased)
        documents = yaml.load_all(text, loader)
        return [document for document in documents if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = " (YAML is indented with spaces, not tabs)" if re.search(r"^ *\t", text, re.MULTILINE) else ""
        raise InvalidInput(f"not valid JSON or YAML: {line}{error.problem}{hint}") from None
    except InvalidInput:
        raise
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError) as error:
        # Explicit tags such as `!!int x` fail inside PyYAML with Python's own errors.
        raise InvalidInput(f"not valid JSON or YAML: {excerpt(error, 120)}") from None


def _parse_json(text: str) -> list[Any]:
    try:
        return [orjson.loads(text)]
    except orjson.JSONDecodeError:
        pass
    documents, decoder, position = [], json.JSONDecoder(), 0
    while (blank := _BLANK.match(text, position)) and blank.end() < len(text):
        document, position = decoder.raw_decode(text, blank.end())
        documents.append(document)
    return documents


def _check_yaml_size(text: str, max_aliased: int) -> None:
    """Refuse deep nesting and alias bombs from the event stream, before anything recurses."""
    open_collections: list[tuple[str | None, int]] = []
    anchor_sizes: dict[str | None, int] = {}
    values = aliased = 0
    for event in yaml.parse(text, _Loader):
        values += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            if len(open_collections) > MAX_DEPTH:
                raise InvalidInput(f"nested deeper than {MAX_DEPTH} levels")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            anchor_sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values += anchor_sizes.get(event.anchor, 0)
            aliased += anchor_sizes.get(event.anchor, 0)
            if aliased > max_aliased:
                raise InvalidInput(f"YAML aliases expand to more than {max_aliased:,} values")


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in keys:
                    problem = f"the key {excerpt(key.value)} appears twice (documents are split by ---)"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                keys.add(key.value)
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    pass


class _GoLoader(_Loader):
    bool_values = _Loader.bool_values | {"y": True, "n": False}


def _as_text(_loader: _Loader, node: yaml.Node) -> Any:
    return node.value


# Kubernetes treats timestamps and a bare `=` as plain strings.
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_text)
for _tag in ("bool", "int", "float"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_text)
_GoLoader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"[yYnN]$"), "yYnN")
_GO_FLOAT = re.compile(r"[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d{1,2})?$", re.ASCII)
_GoLoader.add_implicit_resolver("tag:yaml.org,2002:float", _GO_FLOAT, "-+.0123456789")
