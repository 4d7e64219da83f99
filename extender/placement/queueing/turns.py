"""Whose turn it is for held room: first the jobs within their team's guarantee, and then the others."""

from collections.abc import Iterable

from extender.placement.admission.phase import admit
from extender.placement.engine import Engine
from extender.placement.queueing.line import WaitingJob
from extender.placement.steps import Steps
from extender.placement.teams.whole_jobs import Entitlement


def guaranteed_jobs(engine: Engine, line: Iterable[WaitingJob]) -> Steps[list[WaitingJob]]:
    """In the order of the line, each that still fits in its team's guarantee after those before it."""
    found: list[WaitingJob] = []
    if teams := engine.teams:
        entitlement = Entitlement(engine, teams)
        for job in line:
            needed, obstacle, _ = admit(engine, job.members)
            if not obstacle and entitlement.covers_next(job.members, needed):
                found.append(job)
            yield
    return found
