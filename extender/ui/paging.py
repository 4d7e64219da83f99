"""One page of a long list."""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from extender.model.parsing.typed_text import whole_number

_Item = TypeVar("_Item")


class Page(NamedTuple, Generic[_Item]):
    items: Sequence[_Item]
    number: int  # from 1
    pages: int
    first: int  # the position of its first item, from 1
    total: int


def page_of(items: Sequence[_Item], wanted: str, size: int) -> Page[_Item]:
    """The list may have shrunk since the link was made."""
    pages = max(math.ceil(len(items) / size), 1)
    number = min(max(whole_number(wanted) or 1, 1), pages)
    start = (number - 1) * size
    return Page(items[start : start + size], number, pages, start + 1, len(items))
