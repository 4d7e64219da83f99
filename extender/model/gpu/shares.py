"""What a pod asks of shared cards, and the annotation that tells HAMi's plugin which it got."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.parsing.quantity import amount_of
from extender.model.pod.demand import containers_of
from extender.model.selectors import Labels

CARDS = "nvidia.com/gpu"
MEMORY = "nvidia.com/gpumem"
MEMORY_PERCENT = "nvidia.com/gpumem-percentage"
CORES = "nvidia.com/gpucores"
# No node lists these, so kube-scheduler has to be told to ignore them.
SHARE_RESOURCES = (MEMORY, MEMORY_PERCENT, CORES, "nvidia.com/priority")
SELECTORS = tuple(
    f"nvidia.com/{name}"
    for name in ("use-gputype", "nouse-gputype", "use-gpuuuid", "nouse-gpuuuid", "vgpu-mode")
)
NUMA_BIND = "nvidia.com/numa-bind"
ALLOCATED = "hami.io/vgpu-devices-allocated"
NODE = "hami.io/vgpu-node"
LOCK = "hami.io/mutex.lock"  # on the node
PHASE = "hami.io/bind-phase"

# Matched from the start of an entry. A search would try again at each of its characters.
_GRANT = re.compile(r"([^,\[]++)(?:\[[^\],]*+\])?,[^,]*+,(\d{1,10}),(\d{1,10})", re.ASCII)


class Ask(NamedTuple):
    """One container's request, per card. With neither kind of memory it takes all of each card's."""

    cards: int
    memory: int
    percent: int
    cores: int
    is_init: bool  # a sidecar is not: it runs beside the app

    @property
    def is_share(self) -> bool:
        return bool(self.memory or self.percent or self.cores)


class CardSelector(NamedTuple):
    models: tuple[str, ...] = ()
    not_models: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    not_ids: tuple[str, ...] = ()
    modes: str = ""

    def admits(self, model: str, mode: str) -> bool:
        """HAMi's own rule for models is a substring in any case, so its `A10` also matches an A100."""
        model = model.upper()
        wanted = not self.models or any(each.upper() in model for each in self.models)
        unwanted = any(each.upper() in model for each in self.not_models)
        return wanted and not unwanted and (not self.modes or mode in self.modes)


class ShareRequest(NamedTuple):
    asks: tuple[Ask, ...] = ()  # one per container, init containers first
    selector: CardSelector = CardSelector()
    one_numa_node: bool = False
    mishandled: str | None = None  # why the plugin would not do what the pod means
    privileged: bool = False

    @property
    def is_share(self) -> bool:
        return any(ask.is_share for ask in self.asks)


class Grant(NamedTuple):
    card: str
    memory: int
    cores: int


class CardUse(NamedTuple):
    card: str
    memory: int
    cores: int
    containers: int


class Shares(NamedTuple):
    device_list: str
    uses: tuple[CardUse, ...]


def read_asks(spec: Json) -> tuple[Ask, ...]:
    inits = [_ask(each, each.get("restartPolicy") != "Always") for each in spec.get("initContainers", ())]
    return (*inits, *(_ask(each, False) for each in spec.get("containers", ())))


def read_share_request(annotations: Labels, spec: Json) -> ShareRequest:
    asks, containers = read_asks(spec), containers_of(spec)
    lists = [tuple(filter(None, map(str.strip, annotations.get(key, "").split(",")))) for key in SELECTORS]
    limits.CARD_NAMES.check(sum(map(len, lists)))
    return ShareRequest(
        asks=asks,
        selector=CardSelector(lists[0], lists[1], lists[2], lists[3], ",".join(lists[4])),
        one_numa_node=annotations.get(NUMA_BIND, "").strip().lower() in ("true", "t", "1"),
        mishandled=next(filter(None, map(_mishandled, asks)), None),
        privileged=any(
            ask.cards and container.get("securityContext", {}).get("privileged")
            for ask, container in zip(asks, containers, strict=True)
        ),
    )


def granted(asks: Sequence[Ask], grants: Sequence[Sequence[Grant]]) -> Shares:
    """One list of grants per container. The plugin looks for the word NVIDIA to know that work remains."""
    text = "".join("".join(f"{g.card},NVIDIA,{g.memory},{g.cores}:" for g in each) + ";" for each in grants)
    return Shares(text, _uses([(ask.is_init, each) for ask, each in zip(asks, grants, strict=True)]))


def read_shares(annotations: Labels, spec: Json, status: Json) -> Shares | None:
    text = annotations.get(ALLOCATED, "")
    segments = [grants for each in text.split(";") if each and (grants := _grants(each))]
    if not segments:
        return None
    # Writers differ on empty segments and on init containers. If in doubt, count everything as running.
    kinds = [ask.is_init for ask in read_asks(spec) if ask.cards]
    by_container = list(
        zip(kinds if len(kinds) == len(segments) else [False] * len(segments), segments, strict=True)
    )
    inits_done = status.get("phase") == "Running"
    return Shares(text, _uses([each for each in by_container if not (each[0] and inits_done)]))


def bind_annotations(shares: Shares, node: str, now: float) -> dict[str, str]:
    return {
        "hami.io/vgpu-devices-to-allocate": shares.device_list,
        ALLOCATED: shares.device_list,
        NODE: node,
        "hami.io/vgpu-time": str(int(now)),
        "hami.io/bind-time": str(int(now)),
        PHASE: "allocating",
    }


def _grants(segment: str) -> list[Grant]:
    found = filter(None, map(_GRANT.match, segment.split(":")))
    return [Grant(match[1], int(match[2]), int(match[3])) for match in found]


def _ask(container: Json, is_init: bool) -> Ask:
    resources = container.get("resources") or {}
    stated = resources.get("requests", {}) | resources.get("limits", {})
    cards, memory, percent, cores = (
        amount_of(name, stated[name]) if name in stated else 0
        for name in (CARDS, MEMORY, MEMORY_PERCENT, CORES)
    )
    return Ask(cards, memory, min(percent, 100), min(cores, 100), is_init)


def _mishandled(ask: Ask) -> str | None:
    if ask.is_share and not ask.cards:
        return f"a container asks for GPU memory or cores without {CARDS}; add {CARDS}: 1"
    if ask.memory >= 2**31:
        return f"{MEMORY} is a number of MiB with no unit, such as 4096"
    return None


def _uses(by_container: Sequence[tuple[bool, Sequence[Grant]]]) -> tuple[CardUse, ...]:
    """Per card, the larger of the running containers together and of each init step."""
    running: dict[str, tuple[int, ...]] = {}
    peak: dict[str, tuple[int, ...]] = {}
    for is_init, grants in by_container:
        for card, memory, cores in grants:
            before = running.get(card, (0, 0, 0))
            together = before[0] + memory, before[1] + cores, before[2] + 1
            peak[card] = tuple(map(max, peak.get(card, together), together))
            if not is_init:
                running[card] = together
    return tuple(CardUse(card, *use) for card, use in peak.items())
