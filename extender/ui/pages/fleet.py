"""The fleet: each card by model, zone and node."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from extender.model.pod.record import Pod
from extender.model.well_known_labels import ZONE
from extender.placement.survey.gpu_map import Model, NodeCards, model_title
from extender.ui.outlook import Moment
from extender.ui.paging import page_of

STATES = ("used", "shared", "free", "stranded", "held")
_NODES_PER_PAGE = 240


class Filters(NamedTuple):
    q: str = ""
    model: str = ""
    team: str = ""
    namespace: str = ""
    state: str = ""


class Tile(NamedTuple):
    model: str
    zone: str
    name: str
    cards: NodeCards
    theirs: int  # the GPUs of the team or the namespace that was asked for


def counts_of(cards: NodeCards) -> dict[str, int]:
    counts = cards.used, cards.partly_used, cards.free, cards.stranded, cards.held
    return dict(zip(STATES, counts, strict=True))


def fleet(now: Moment, query: Mapping[str, str]) -> dict[str, object]:
    filters = Filters(*(query.get(name, "").strip() for name in Filters._fields))
    by_model = [
        (model_title(model), model, sorted(_tiles(now, model, filters), key=_order)) for model in now.models
    ]
    rows = [_Row(title, model, tiles) for title, model, tiles in by_model if tiles]
    page = page_of(
        [tile for _, _, tiles in by_model for tile in tiles], query.get("page", ""), _NODES_PER_PAGE
    )
    teams = [team.name for team in now.engine.policy.teams]
    return {
        "filters": filters,
        "choices": {
            "model": list(dict.fromkeys(title for title, _, _ in by_model)),
            "team": teams,
            "namespace": now.namespaces,
            "state": STATES,
        },
        "has_gpus": bool(now.models),
        "totals": {state: sum(row.counts[state] for row in rows) for state in STATES},
        "models": rows,
        "page": page,
        "groups": [
            (key, list(tiles)) for key, tiles in groupby(page.items, lambda each: (each.model, each.zone))
        ],
        "theirs": sum(tile.theirs for _, _, tiles in by_model for tile in tiles),
        "waiting_gpus": sum(job.gpus for job in now.line if _is_theirs(now, job.first.pod, filters)),
    }


class _Row:
    """The sums of one model, over the nodes that the filters leave."""

    def __init__(self, title: str, model: Model, tiles: list[Tile]) -> None:
        self.title, self.memory_mib, self.nodes = title, model.memory_mib, len(tiles)
        self.counts = Counter(dict.fromkeys(STATES, 0))
        for tile in tiles:
            self.counts.update(counts_of(tile.cards))
        self.largest_fit = max(tile.cards.free for tile in tiles)


def _tiles(now: Moment, model: Model, filters: Filters) -> Iterator[Tile]:
    title, words = model_title(model), filters.q.lower().split()
    for cards in model.nodes if filters.model in ("", title) else ():
        node = now.cluster.nodes.get(cards.name)
        zone = node.labels.get(ZONE, "") if node else ""
        if filters.state and not counts_of(cards).get(filters.state):
            continue
        pods = now.gpu_pods.get(cards.name, []) if words or filters.team or filters.namespace else []
        theirs = (
            [pod for pod in pods if _is_theirs(now, pod, filters)]
            if filters.team or filters.namespace
            else []
        )
        text = " ".join([cards.name, title, zone, *(pod.full_name for pod in pods)]).lower() if words else ""
        if (theirs or not (filters.team or filters.namespace)) and all(word in text for word in words):
            yield Tile(title, zone, cards.name, cards, sum(map(now.gpus_of, theirs)))


def _is_theirs(now: Moment, pod: Pod, filters: Filters) -> bool:
    return filters.namespace in ("", pod.namespace) and (not filters.team or filters.team == now.team_of(pod))


def _order(tile: Tile) -> tuple[str, int, str]:
    """By name and not by state, so that a tile stays where it is. gpu-9 comes before gpu-10."""
    return tile.zone, len(tile.name), tile.name
