"""Which of a node's shared cards a pod gets."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from extender.cluster.arrays import Ints
from extender.cluster.cards import MEMORY
from extender.cluster.state import Cluster
from extender.model.gpu.shares import Ask, Grant, Shares, granted
from extender.model.nodes import Node
from extender.model.pod.record import Pod
from extender.placement.cycle_state import CycleState
from extender.placement.devices.card_fit import (
    eligible_cards,
    memory_needed,
    numa_nodes,
    search,
    tightest_first,
)
from extender.placement.packing import fragmentation

# Every subset of up to 12 cards. Beyond that, sets are grown greedily from each card.
_MAX_SUBSETS = 1000
_MAX_LINKED_SETS = 10  # tried first, before the search goes on with no regard to links


def choose_cards(state: CycleState) -> Shares | None:
    """On the state's only candidate. None if the pod wants no shared card there, or none is free."""
    request, slot = state.pod_info.share_request, int(state.slots[0])
    node = state.cluster.nodes.records[slot]
    if not (request and node and state.cluster.nodes.cards.shared[slot]):
        return None
    limits, use = state.cluster.nodes.cards.limits[:, slot], state.card_use()[:, 0]
    links = _links(node)
    one_card = sum(ask.cards for ask in request.asks) == 1
    favourite = fragmentation.best_card(state) if one_card and state.packs else None

    def choose(ask: Ask, fitting: list[int], use: Ints) -> Iterator[tuple[int, ...]]:
        free = ((limits[MEMORY] - use[MEMORY]) * (1 if state.packs else -1)).tolist()

        def rank(card: int) -> tuple[object, ...]:
            idle_as_advised = favourite == fragmentation.IDLE_CARD and not use[:, card].any()
            # A lone card should leave the well-linked ones to pods that can use the links.
            return not (card == favourite or idle_as_advised), free[card], links[card, fitting].sum()

        ordered = sorted(fitting, key=rank)
        if ask.cards > 1 and node.pair_scores and len(ordered) > ask.cards:
            yield from _best_linked(ordered, ask.cards, links)
        yield from itertools.combinations(ordered, ask.cards)

    node_state = limits, use, eligible_cards(state)[0], numa_nodes(state, slot)
    # The second search is the one that filter ran, so a node that passed there cannot fail here.
    chosen = search(request, *node_state, choose) or search(request, *node_state, tightest_first(limits))
    if not chosen or not any(chosen):
        return None
    grants = [
        [Grant(node.cards[c].id, int(memory_needed(ask, limits[:, c])), ask.cores) for c in sorted(cards)]
        for ask, cards in zip(request.asks, chosen, strict=True)
    ]
    return granted(request.asks, grants)


def cards_still_fit(cluster: Cluster, held: Pod) -> bool:
    """Whether the cards of a pod that is counted on them are still usable, and within their limits."""
    slot, table = cluster.nodes.slot_of(held.node), cluster.nodes.cards
    within = cluster.assumed.card_use[:, slot] <= table.limits[:, slot]
    positions, uses = table.positions.get(slot, {}), held.shares.uses if held.shares else ()
    return all(use.card in positions and within[:, positions[use.card]].all() for use in uses)


def _links(node: Node) -> Ints:
    """How well each two of its cards are linked."""
    if not node.pair_scores:
        return np.zeros((len(node.cards),) * 2, dtype=np.int64)
    ids = [card.id for card in node.cards]
    return np.array([[node.pair_scores.get(frozenset((one, other)), 0) for other in ids] for one in ids])


def _best_linked(cards: list[int], size: int, links: Ints) -> Iterator[tuple[int, ...]]:
    among = links[np.ix_(cards, cards)]
    np.fill_diagonal(among, 0)
    if math.comb(len(cards), size) <= _MAX_SUBSETS:
        members = np.array(list(itertools.combinations(range(len(cards)), size)))
    else:
        members = _grown_from_each(among, size)
    totals = among[members[:, :, None], members[:, None, :]].sum(axis=(1, 2))
    for row in np.argsort(-totals, kind="stable")[:_MAX_LINKED_SETS]:
        yield tuple(cards[member] for member in members[row].tolist())


def _grown_from_each(links: Ints, size: int) -> Ints:
    """A set for each card: it takes in, one by one, the card that is best linked to those it has."""
    sets = np.arange(len(links))
    members, pull = [sets], links.astype(np.float64)
    while len(members) < size:
        pull[sets, members[-1]] = -np.inf
        members.append(pull.argmax(axis=1))
        pull += links[members[-1]]
    return np.column_stack(members)
