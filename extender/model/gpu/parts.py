"""Amounts of GPUs in which a share, a slice or a replica counts as its part of a card."""

from collections.abc import Iterable

from extender.model.gpu.shared_cards import SharedCard
from extender.model.gpu.shares import Shares

# One card. Amounts are whole numbers, so that they add up exactly. Sevenths and percents divide this evenly.
CARD = 2520 * 10_000


def from_gpus(gpus: float) -> int:
    return round(gpus * CARD)


def to_gpus(amount: int) -> float:
    return round(amount / CARD, 2)


def gpus_text(amount: int) -> str:
    return f"{amount / CARD:,.2f}".rstrip("0").removesuffix(".")


def part_of_shares(shares: Shares, cards: Iterable[SharedCard]) -> int:
    """Of each card, the larger of its memory and its cores."""
    sizes = {card.id: card.memory for card in cards}
    return sum(
        min(max(CARD * use.memory // size, CARD * use.cores // 100), CARD)
        if (size := sizes.get(use.card))
        else CARD
        for use in shares.uses
    )
