"""Finds a configuration inside the object in which people keep it, such as a ConfigMap or a HelmRelease."""

import base64
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import decode_text, parse_documents
from extender.model.parsing.objects import Part, field_of, may_be_of_group

log = logging.getLogger(__name__)

# Where each kind keeps files or Helm values, as text or as a map.
_WRAPPERS = {
    "ConfigMap": ("data.*",),
    "Secret": ("data.*", "stringData.*"),
    "HelmRelease": ("spec.values",),  # Flux
    "Application": tuple(  # Argo CD
        f"spec.{source}.helm.{values}"
        for source in ("source", "sources.*")
        for values in ("values", "valuesObject")
    ),
    "HelmChart": ("spec.valuesContent",),  # k3s and RKE2
    "HelmChartConfig": ("spec.valuesContent",),
}
# Values that are kept elsewhere, or in the form of `--set`.
_UNREAD = {
    "HelmRelease": ("spec.valuesFrom",),
    "Application": tuple(
        f"spec.{source}.helm.{values}"
        for source in ("source", "sources.*")
        for values in ("parameters", "valueFiles")
    ),
    "HelmChart": ("spec.set", "spec.valuesSecrets"),
}
_MAX_WRAPPINGS = 4  # a list of ConfigMaps that hold a HelmRelease is three


class Sought(NamedTuple):
    kind: str
    api_group: str
    in_values: Callable[[Part], Iterable[Any]] = lambda values: ()  # finds it in a chart's values
    parse: Callable[[str], list[Any]] = partial(parse_documents, as_typed=True)


def find_one(documents: list[Any], sought: Sought) -> Any:
    found = list(_within(documents, sought, _MAX_WRAPPINGS))
    if len(found) != 1:
        raise InvalidInput(
            f"expected one {sought.kind}, by itself, in a ConfigMap or in Helm values; found {len(found)}"
        )
    return found[0]


def _within(documents: Any, sought: Sought, depth: int) -> Iterator[Any]:
    for document in documents if depth and isinstance(documents, list) else ():
        kind = str(field_of(document, "kind") or "").strip().lower()
        if kind == sought.kind.lower():
            # Several projects have a kind named Policy. A lone one gets an error that names its apiVersion.
            if len(documents) == 1 or may_be_of_group(document, sought.api_group):
                yield document
        elif kind.endswith("list") or isinstance(document, list):
            yield from _within(field_of(document, "items") or document, sought, depth - 1)
        elif wrapper := next((name for name in _WRAPPERS if name.lower() == kind), None):
            for part in (each for path in _UNREAD.get(wrapper, ()) for each in Part(document).each(path)):
                log.warning("%s: %s is not read, and may change the %s", wrapper, part.path[1:], sought.kind)
            for part in (each for path in _WRAPPERS[wrapper] for each in Part(document).each(path)):
                yield from _within(_unwrapped(wrapper, part, sought), sought, depth - 1)
        elif isinstance(document, dict) and "metadata" not in document:  # values may have a `kind` too
            yield from sought.in_values(Part(document))


def _unwrapped(kind: str, part: Part, sought: Sought) -> list[Any]:
    if not isinstance(text := part.value, str):
        return [text]
    try:
        if kind == "Secret" and part.path.startswith(".data"):
            text = decode_text(base64.b64decode(text))
        return sought.parse(text.replace("\ufeff", ""))
    except ValueError as error:
        # The other keys of a ConfigMap may hold anything, such as prose that mentions the kind.
        if part.key and not re.search(rf"kind\W+{sought.kind}", text, re.IGNORECASE):
            return []
        where = f"key {excerpt(part.key)}" if part.key else part.path.lstrip(".")
        raise InvalidInput(f"{kind} {where}: {error}") from None
