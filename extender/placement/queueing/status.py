"""What Events, `explain` and `top` say about a waiting job."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from extender.model.jobs import JobKey
from extender.model.parsing.times import timestamp_text
from extender.placement.admission.gangs import gang_size, started
from extender.placement.cycle import Cycle
from extender.placement.devices.cards import cards_of
from extender.placement.diagnostics import listed
from extender.placement.hosts import possible_hosts
from extender.placement.queueing.line import WaitingJob, name_of
from extender.placement.queueing.turns import guaranteed_jobs
from extender.placement.seats import by_template, count_seats
from extender.placement.steps import complete
from extender.placement.teams.whole_jobs import over_the_cap

_MAX_REORDERED = 200  # jobs, from the head of the line. It is done with no pause


@dataclass
class JobStatus:
    job: str
    gpus: int  # that its waiting pods ask for
    size: int | None  # how many pods must start together; None while its PodGroup is missing
    existing: int
    started: int
    fitting: int  # of the waiting ones
    place: int | None  # from 1, among large jobs that could use its GPU models. None if it cannot start
    is_too_large: bool
    waiting_since: str | None
    held_nodes: list[str]
    expected_start: str | None
    over_cap: str | None  # the cap of its team that it would pass

    def __str__(self) -> str:
        parts = []
        if self.size != 1:
            placed = f", {self.started} started" if self.started else ""
            of_size = f" of {self.size or 'its'}"
            parts.append(f"{self.existing}{of_size} pods exist{placed} and {self.fitting} fit now")
        if self.is_too_large:
            parts.append("it would not fit even if the nodes that suit it were empty")
        if self.over_cap:
            parts.append(self.over_cap)
        if self.place:
            parts.append(f"number {self.place} in line")
        if self.held_nodes:
            parts.append(f"room is held for it on {listed(self.held_nodes)}")
        if self.expected_start:
            parts.append(f"it should start by {self.expected_start}")
        return f"{self.job} is waiting: {'; '.join(parts)}"


def statuses(cycle: Cycle, line: Sequence[WaitingJob]) -> Iterator[tuple[WaitingJob, JobStatus]]:
    """Of the gangs and the large pods."""
    cluster, ahead = cycle.engine.cluster, Counter[frozenset[object]]()
    held: dict[JobKey, list[str]] = defaultdict(list)
    starts: dict[JobKey, str | None] = {}
    for node, record in cluster.holds.held().items():
        held[record.owner].append(node)
        starts[record.owner] = timestamp_text(record.start.timestamp()) if record.start else None
    line = [job for job in line if not job.first.pod.gates and (job.is_large or job.first.gang)]
    for job in dict.fromkeys([*complete(guaranteed_jobs(cycle.engine, line[:_MAX_REORDERED])), *line]):
        pod, gang = job.first.pod, job.first.gang
        size = gang_size(cluster, gang, pod.namespace) if gang else 1
        placed = started(cluster, pod, size or 0) if gang else 0
        existing, place = placed + len(job.members), None
        needed = max(min((size or 0) - placed, len(job.members)), 1)
        is_too_large = _most_ever(cycle, job) < needed
        capped = over_the_cap(cycle.engine, job.members, needed) if size is not None else None
        if size is not None and existing >= size and not (is_too_large or capped):
            models = _models(cycle, job)
            place = 1 + sum(count for others, count in ahead.items() if others & models)
            ahead[models] += 1
        since = timestamp_text(job.since) if math.isfinite(job.since) else None
        counts = size, existing, placed, cycle.most_that_fit(job.members)
        nodes, start = sorted(held[job.owner]), starts.get(job.owner)
        name = name_of(cluster, job.owner)
        yield job, JobStatus(name, job.gpus, *counts, place, is_too_large, since, nodes, start, capped)


def _most_ever(cycle: Cycle, job: WaitingJob) -> int:
    """How many of its members the cluster could hold with no other pod."""
    most = 0
    for alike in by_template(job.members):
        state = cycle.engine.state(alike[0])
        state.slots = possible_hosts(state)
        seats = count_seats(state, state.cluster.nodes.allocatable_of)
        most += min(int(seats.clip(max=len(alike)).sum()), len(alike))
    return most


def _models(cycle: Cycle, job: WaitingJob) -> frozenset[object]:
    """Those of the nodes that could ever host its largest member."""
    state = cycle.engine.state(member := max(job.members, key=lambda each: sum(each.gpus.values())))
    cards = cards_of(state, next(iter(member.gpus), None))
    found = (cards.values[code] for code in np.unique(cards.codes[possible_hosts(state)]).tolist())
    return frozenset(card and card.models for card in found)
