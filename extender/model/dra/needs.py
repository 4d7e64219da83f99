"""What a pod's claims come to on one cluster, once their names have been looked up."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from extender.model.dra.allocator import Specs, candidates
from extender.model.dra.claims import ALL, ClaimSpec, Request
from extender.model.dra.drivers import Gpu
from extender.model.dra.inventory import View
from extender.model.pod.demand import Amounts
from extender.model.selectors import NodeTerm

ClaimKey: TypeAlias = tuple[str, str]  # namespace and name


class Need(NamedTuple):
    # Those still to be allocated, each with its name if other pods may share it.
    claims: tuple[tuple[ClaimKey | None, ClaimSpec], ...] = ()
    allocated: Specs = ()
    node_terms: tuple[tuple[NodeTerm, ...], ...] = ()  # to which those tie the pod
    # Plain requests that DRA serves on the nodes which do not list the resource. Each is named after it.
    extended: tuple[Request, ...] = ()
    joins_others: bool = False  # in an allocated claim, which would then outlast them
    shared_cards: tuple[tuple[ClaimKey, str, int], ...] = ()  # of claims that another pod may take first
    attributes: tuple[str, ...] = ()  # the names that all of these read
    missing: str | None = None  # an object that has to be made first
    unknown: tuple[str, ...] = ()  # why some of its claims are left out here

    @property
    def is_evaluated(self) -> bool:
        """Whether there is anything to check on a node."""
        return bool(self.claims or self.allocated or self.extended)

    @property
    def requests(self) -> tuple[Request, ...]:
        """Every alternative of each."""
        specs = (*(spec for _, spec in self.claims), *self.allocated)
        return *(each for spec in specs for each in spec.alternatives), *self.extended

    @property
    def likeness(self) -> Hashable:
        """Equal for pods whose claims fit the same nodes."""
        return self.claims, self.allocated, self.node_terms, self.extended, self.missing, self.joins_others


NO_NEED = Need()


def cards_shared_by(needs: Iterable[Need]) -> Counter[str]:
    """Those that these pods take between them, and that are in the demand of none."""
    cards: Counter[str] = Counter()
    for _, resource, count in {each for need in needs for each in need.shared_cards}:
        cards[resource] += count
    return cards


class Appraisal(NamedTuple):
    """What one claim would take, wherever it goes."""

    cards: Amounts  # the fewest whole cards of each GPU resource that it may take; 0 for a part of one
    models: tuple[str, ...]  # empty if it takes any that the cluster has


def gpus_for(view: View, request: Request) -> list[Gpu]:
    """Those that the request could be given. Admin access is given none, and only watches them."""
    found = (view.inventory.devices[each.position].gpu for each in candidates(view, request))
    return [] if request.admin_access else [gpu for gpu in found if gpu]


def appraise(spec: ClaimSpec, views: Collection[View]) -> Appraisal:
    """For example, "8 cards, or else 4" takes 4, and "an NVIDIA or an AMD card" takes 0 of each."""
    cards: Counter[str] = Counter()
    gpus = {gpu for view in views for each in spec.alternatives for gpu in gpus_for(view, each)}
    for request in spec.requests:
        every = [way for view in views for each in request for way in _ways(view, each)]
        # A request that is too large for every node still waits for GPUs.
        ways = [way for way in every if way.has_enough] or every
        if len({way.resource for way in ways}) == 1 and ways[0].resource:
            cards[ways[0].resource] += min(way.cards for way in ways)
    resources, models = sorted({gpu.resource for gpu in gpus}), {gpu.model for gpu in gpus}
    installed = (gpu for view in views for gpu in view.inventory.gpus)
    is_choosy = any(gpu.resource in resources and gpu.model not in models for gpu in installed)
    return Appraisal({name: cards[name] for name in resources}, tuple(sorted(models)) if is_choosy else ())


class _Way(NamedTuple):
    resource: str  # empty for a device that is no GPU
    cards: int
    has_enough: bool  # matching devices on the node


def _ways(view: View, request: Request) -> Iterator[_Way]:
    """Each resource of which it could take cards on this node, with how many."""
    matching, devices = candidates(view, request), view.inventory.devices
    count = len(matching) if request.wanted == ALL else request.wanted
    for position, charge, _ in matching:
        gpu, capacities = devices[position].gpu, devices[position].capacities
        fills_it = any(0 < taken == each.value for taken, each in zip(charge, capacities, strict=True))
        if gpu and not request.admin_access:
            is_whole = not gpu.is_partition and (fills_it or not devices[position].shareable)
            yield _Way(gpu.resource, count * is_whole, count <= len(matching))
        else:
            yield _Way("", 0, count <= len(matching))
