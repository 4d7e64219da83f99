"""Which pods must be placed together, and in what order waiting pods are tried."""

from typing import NamedTuple

from extender.cluster.state import Cluster
from extender.model.jobs import Gang
from extender.model.parsing.times import timestamp
from extender.model.pod.info import Incoming
from extender.model.pod.record import JOB

# Long enough for a controller that creates its workers at once to have done so.
LEADER_WAITS_SECONDS = 10.0


class Quorum(NamedTuple):
    """How many waiting members must fit at once, or why the gang cannot be tried yet."""

    needed: int
    obstacle: str | None = None
    retry_at: float | None = None  # by the wall clock, if time alone may lift the obstacle


def gang_key(incoming: Incoming) -> tuple[str, str] | None:
    return (incoming.pod.namespace, incoming.pod.labels[JOB]) if incoming.gang else None


def quorum(cluster: Cluster, incoming: Incoming, waiting: int) -> Quorum:
    if not (gang := incoming.gang):
        return Quorum(1)
    if (size := _gang_size(cluster, gang, incoming.pod.namespace)) is None:
        groups = cluster.catalog.gang_sizes[gang.api_group]
        absent = groups.absence("PodGroups") if groups.stale else "not found"
        return Quorum(1, f'PodGroup "{gang.name}" of {gang.api_group} {absent}')
    needed = max(size - _placed_members(cluster, incoming), 1)
    if waiting >= needed:
        return Quorum(needed)
    too_few = f'waiting until pod group "{gang.name}" has {size} pods'
    if gang.may_go_first and waiting == 1:
        # A manifest has no age, and would go first in the end.
        goes_at = timestamp(incoming.created) + LEADER_WAITS_SECONDS if incoming.created else 0
        return Quorum(1) if goes_at <= cluster.wall_clock() else Quorum(needed, too_few, goes_at)
    return Quorum(needed, too_few)


def job_size(cluster: Cluster, incoming: Incoming) -> int:
    """0 if it is not known."""
    stated = incoming.gang and _gang_size(cluster, incoming.gang, incoming.pod.namespace)
    return incoming.wishes.job_size or stated or 0


def queue_order(cluster: Cluster, incoming: Incoming) -> tuple[int, bool, bool, str]:
    """Priority, then age. Of equals, the rest of a partly placed gang goes first: its members sit idle."""
    partly_placed = incoming.gang is not None and _placed_members(cluster, incoming) > 0
    return -incoming.pod.priority, not partly_placed, not incoming.created, incoming.created


def _gang_size(cluster: Cluster, gang: Gang, namespace: str) -> int | None:
    return (
        cluster.catalog.gang_sizes[gang.api_group].get(gang.name, namespace) if gang.api_group else gang.size
    )


def _placed_members(cluster: Cluster, incoming: Incoming) -> int:
    members = cluster.firm.index.in_job(incoming.pod.namespace, incoming.pod.labels[JOB])
    return sum(not pod.terminating for pod in members)
