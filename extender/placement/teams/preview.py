"""Reclaim for the tools, which show what a server with `--evict-for teams` would do."""

from collections.abc import Sequence

from extender.model.pod.info import PodInfo
from extender.placement.decision import Decision
from extender.placement.engine import Engine
from extender.placement.steps import complete
from extender.placement.teams.reclaim import reclaim


def by_reclaiming(engine: Engine, members: Sequence[PodInfo]) -> Decision | None:
    if not (found := complete(reclaim(engine, members))):
        return None
    seated = {each.pod_info for each in found}
    rest = [
        (each, "its team reclaims room for other members first") for each in members if each not in seated
    ]
    return Decision(found, rest, reclaims=True)
