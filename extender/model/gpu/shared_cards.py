"""The cards that HAMi's device plugin registers on a node, in any of its three formats."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from extender.model.selectors import Labels

REGISTER = "hami.io/node-nvidia-register"
CORDON = "hami.io/device-cordon"
PAIR_SCORES = "hami.io/node-nvidia-score"
MAX_CARDS = 64  # well above any real node, and it bounds the width of the card table
_FIELDS = ("id", "count", "devmem", "devcore", "type", "numa", "health", "index", "mode")


class SharedCard(NamedTuple):
    id: str
    model: str
    mode: str
    numa: int
    usable: bool
    memory: int  # MiB
    cores: int
    containers: int


def read_shared_cards(annotations: Labels) -> tuple[SharedCard, ...]:
    """A registration that cannot be read gives one unusable card: the node is HAMi's all the same."""
    text = annotations.get(REGISTER, "").strip()
    if not text:
        return ()
    cordoned = {each.strip() for each in annotations.get(CORDON, "").split(",")}
    cards = {}
    for record in _records(text):
        with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
            card = _card(record, cordoned)
            cards[card.id] = _number(record.get("index", 0)), card
    # The plugin writes records in no fixed order.
    ordered = tuple(card for _, card in sorted(cards.values()))[:MAX_CARDS]
    return ordered or (SharedCard("", "", "", 0, False, 0, 0, 0),)


def read_pair_scores(annotations: Labels) -> dict[frozenset[str], int]:
    """How well each two cards are linked; higher is better."""
    try:
        return {
            frozenset((entry["uuid"], other)): _number(score)
            for entry in orjson.loads(annotations.get(PAIR_SCORES, "[]"))
            for other, score in (entry.get("score") or {}).items()
        }
    except (ValueError, TypeError, KeyError, AttributeError):
        return {}


def _records(text: str) -> Iterator[Any]:
    if text.startswith("["):
        with contextlib.suppress(ValueError):
            yield from orjson.loads(text)
        return
    for fields in (record.split(",") for record in text.split(":")):
        if len(fields) in (7, 9):
            yield dict(zip(_FIELDS, (field.strip() for field in fields), strict=False))


def _card(record: dict[str, Any], cordoned: set[str]) -> SharedCard:
    # JSON leaves out zero values, so a card with no `health` is unhealthy.
    healthy, mode = str(record.get("health")).lower() in ("true", "t", "1"), record.get("mode") or "hami-core"
    card_id, memory = sys.intern(record["id"]), _number(record.get("devmem", 0))
    writable = bool(card_id) and not set(card_id) & set(",:;[")
    return SharedCard(
        id=card_id,
        model=sys.intern(record.get("type", "")),
        mode=sys.intern(mode),
        numa=int(record.get("numa", 0)),
        # A MIG card needs a slice layout that we do not write.
        usable=healthy and writable and memory > 0 and mode != "mig" and card_id not in cordoned,
        memory=memory,
        cores=_number(record.get("devcore", 0)),
        containers=_number(record.get("count", 0)),
    )


def _number(value: Any) -> int:
    if not 0 <= int(value) < 2**31:
        raise ValueError
    return int(value)
