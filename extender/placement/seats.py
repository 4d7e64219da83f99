"""A seat is room for one member of a job on one node. These count seats by amounts alone, which is quick."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Ints
from extender.cluster.state import Cluster
from extender.model.dra.pod_claims import by_dra
from extender.model.pod.demand import Amounts
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod, real_demand
from extender.placement.cycle_state import CycleState
from extender.placement.filters.gpu_rules import uncounted_by_dra


class Seat(NamedTuple):
    node: str
    gone: tuple[Pod, ...] = ()  # the pods that have to leave first, the easiest to do without first


def size_order(pod: Pod, gpus: int) -> tuple[int, int, int]:
    """Of pods that must all find room, the largest is placed first, since it has the fewest choices."""
    return gpus, pod.demand.get("cpu", 0), pod.demand.get("memory", 0)


def in_placing_order(members: Iterable[PodInfo]) -> list[PodInfo]:
    """A worker that has to run beside its leader comes after it."""
    return sorted(
        members, key=lambda m: (not m.needs_company, size_order(m.pod, sum(m.gpus.values()))), reverse=True
    )


def by_template(members: Iterable[PodInfo]) -> list[list[PodInfo]]:
    """In the order given."""
    alike: dict[object, list[PodInfo]] = {}
    for member in members:
        alike.setdefault(member.template, []).append(member)
    return list(alike.values())


def counted_demand(state: CycleState) -> Amounts:
    """Without what DRA serves, unless its cards count under that very name."""
    demand, nodes = real_demand(state.pod_info.pod), state.cluster.nodes
    served = (
        each.name for each in state.pod_info.need.extended if by_dra(each.name) not in nodes.allocatable
    )
    left_out = {*uncounted_by_dra(state), *served}
    return {name: n for name, n in demand.items() if name not in left_out}


def count_seats(state: CycleState, free: Callable[[str], Ints] | None = None) -> Ints:
    """Per candidate. `free` gives a resource's column, if it is not what is free now."""
    rooms = (
        (free(name)[state.slots] if free else state.allocatable(name) - state.requested(name)) // amount
        for name, amount in counted_demand(state).items()
    )
    seats: Ints = np.maximum(np.minimum.reduce(list(rooms)), 0)
    return seats


def free_on(cluster: Cluster, slot: int, resources: Iterable[str]) -> dict[str, int]:
    nodes, assumed = cluster.nodes, cluster.assumed
    return {
        name: nodes.allocatable_of(name).item(slot) - assumed.requested(name).item(slot) for name in resources
    }


def seats_on(
    cluster: Cluster, node: str, demand: Amounts, leaving: Sequence[Pod], may_go: Callable[[Pod], object]
) -> Iterator[Seat]:
    """One after another, as the pods leave in that order. Only those that free something count."""
    slot = cluster.nodes.slot_of(node)
    free, rest = free_on(cluster, slot, demand), list(leaving)
    # Amounts do not tell which shared card a pod is on, so any may be in the way.
    gone = [pod for pod in rest if pod.shares and may_go(pod)] if cluster.nodes.cards.shared[slot] else []
    for pod in gone:
        rest.remove(pod)
        free = {name: amount + pod.demand.get(name, 0) for name, amount in free.items()}
    while True:
        # The scarcest first: the pods that free GPUs usually free enough of the rest.
        for name in sorted(demand, key=lambda name: free[name] / demand[name]):
            while free[name] < demand[name]:
                if not (found := next((pod for pod in rest if pod.demand.get(name) and may_go(pod)), None)):
                    return
                rest.remove(found)
                gone.append(found)
                for each in free:
                    free[each] += found.demand.get(each, 0)
        yield Seat(node, tuple(sorted(gone, key=leaving.index)))
        free = {name: amount - demand[name] for name, amount in free.items()}


def still_fit(cluster: Cluster, planned: Iterable[Pod], gone: Iterable[Pod]) -> bool:
    """Whether the planned pods' nodes exist and have the amounts, once the others have gone."""
    needs: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in planned:
        if not cluster.placed(pod.uid):
            needs[pod.node].update(_still_to_take(cluster, pod))
    with cluster.as_if_released(), cluster.what_if(without=[pod.uid for pod in gone if pod.node in needs]):
        return all(_has_amounts(cluster, name, need) for name, need in needs.items())


def _still_to_take(cluster: Cluster, pod: Pod) -> Amounts:
    """kube-scheduler allocates a pod's claims before it binds the pod, and their cards count from then on."""
    demand, node = real_demand(pod), cluster.nodes.get(pod.node)
    if (
        node
        and node.devices
        and any(claim and claim.is_allocated for *_, claim in cluster.claims.entries_of(pod))
    ):
        return {name: n for name, n in demand.items() if name not in node.devices.resources}
    return demand


def _has_amounts(cluster: Cluster, name: str, need: Amounts) -> bool:
    if not (node := cluster.nodes.get(name)):
        return False
    listed = [resource for resource in need if node.allocatable.get(resource)]  # DRA may serve the others
    return all(need[r] <= free for r, free in free_on(cluster, cluster.nodes.slot_of(name), listed).items())


def by_domain(cluster: Cluster, seats: Iterable[Seat], key: str, least: int) -> list[list[Seat]]:
    """The seats of each topology domain that has so many, in the order given."""
    domains: dict[str, list[Seat]] = defaultdict(list)
    for seat in seats:
        if (node := cluster.nodes.get(seat.node)) and key in node.labels:
            domains[node.labels[key]].append(seat)
    return [each for each in domains.values() if len(each) >= least]
