"""Held room for the tools, which read a cluster that no server may be serving."""

from collections.abc import Iterable, Iterator

from extender.model.pod.info import PodInfo
from extender.placement import rules
from extender.placement.cycle import Cycle
from extender.placement.engine import Engine
from extender.placement.filters.unevaluated import evaluated
from extender.placement.queueing.holding import Holder
from extender.placement.queueing.line import WaitingJob, line_of
from extender.placement.queueing.status import JobStatus, statuses
from extender.placement.steps import complete


def hold_as_a_server_would(engine: Engine, pending: Iterable[PodInfo]) -> None:
    """What a server has stored on the nodes stands. With none of that, we choose by our own policy."""
    cluster = engine.cluster
    cluster.hold_room(None)
    if engine.policy.enforcement != "active":
        cluster.hold_room({})
    elif not cluster.holds.held():
        holder, line = (
            Holder(engine),
            line_of(cluster, (p for p in pending if cluster.holds.waits(p.pod.uid))),
        )
        cluster.hold_room(complete(holder.choose(line, only_blocked=True)))


def statuses_of(engine: Engine, pending: Iterable[PodInfo]) -> Iterator[tuple[WaitingJob, JobStatus]]:
    return statuses(Cycle(engine, tuple(map(evaluated, rules.ALL))), line_of(engine.cluster, pending))
