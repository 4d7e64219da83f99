"""Why a pod's claims do not fit a node, in words. Only `explain` asks."""

from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.dra.allocator import allocate, candidates
from extender.model.dra.claims import ALL, ClaimSpec, Request
from extender.model.dra.inventory import Use, View
from extender.model.dra.selectors import Unevaluated
from extender.placement.cycle_state import CycleState
from extender.placement.diagnostics import listed
from extender.placement.rule import Miss


class _Shortage(NamedTuple):
    distance: tuple[int, int]  # lower is nearer to fitting
    fact: str
    fix: str


def short_of_devices(state: CycleState, among: Mask) -> Miss:
    cluster, need = state.cluster, state.pod_info.need
    views, rows = cluster.resolver.views(need.attributes), np.flatnonzero(among).tolist()
    specs = [*(spec for _, spec in need.claims), ClaimSpec(tuple((each,) for each in need.extended))]
    row_of = {}
    for row, slot in zip(rows, state.slots[among].tolist(), strict=True):
        row_of[views.at(slot), cluster.device_use.on(slot).use] = row
    nearest, row = min((_on_node(view, use, specs), row) for (view, use), row in row_of.items())
    return Miss(row, nearest.fact, nearest.fix)


def _on_node(view: View | None, use: Use, specs: list[ClaimSpec]) -> _Shortage:
    if not view:
        return _Shortage(
            (4, 0), "no DRA driver publishes devices for the node", "check the driver's pod there"
        )
    for request in (each for spec in specs for each in spec.requests):
        if all(shortages := [_of_request(view, use, each) for each in request]):
            return min(filter(None, shortages))
    if attributes := [each.attribute for spec in specs for each in spec.constraints]:
        fact = f"enough devices are free, but not with the {listed(attributes)} that it asks for"
        return _Shortage((0, 0), fact, "free devices that belong together, or drop the constraint")
    return _Shortage((0, 0), "each request fits alone, but not all together", "ask for fewer devices")


def _of_request(view: View, use: Use, request: Request) -> _Shortage | None:
    """None if it would fit alone."""
    try:
        matching = candidates(view, request)
    except Unevaluated:
        return None
    wanted = len(matching) if request.wanted == ALL else request.wanted
    asks = f"{request.name} asks for {'all' if request.wanted == ALL else wanted} of {request.device_class}"
    if not matching:
        return _Shortage(
            (3, 0), f"{asks}; no device matches", "check the class, the selectors and the capacity"
        )
    if len(matching) < wanted:
        fix = f"ask for at most {len(matching)}, or add a larger node"
        return _Shortage((2, wanted - len(matching)), f"{asks}; {len(matching)} match in all", fix)
    if (tolerated := sum(each.is_tolerated for each in matching)) < wanted:
        fact = f"{asks}; {len(matching) - tolerated} of the {len(matching)} that match are tainted"
        return _Shortage((1, wanted - tolerated), fact, "repair the devices, or tolerate their taint")
    if request.wanted == ALL and not view.inventory.complete:
        return _Shortage(
            (1, 0), f"{asks}; the driver has published only a part of its pool", "wait for the driver"
        )

    def fits(count: int) -> bool:
        return allocate(view, use, (ClaimSpec(((request._replace(wanted=count),),)),)).use is not None

    if (free := next((count for count in range(wanted, 0, -1) if fits(count)), 0)) == wanted:
        return None
    fact = f"{asks}; {free} of {len(matching)} free, short by {wanted - free}"
    return _Shortage((0, wanted - free), fact, "wait for claims there to end, or ask for less")
