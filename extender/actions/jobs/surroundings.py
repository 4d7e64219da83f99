"""What the parts that act for waiting jobs have in common."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from extender.actions.jobs.waiting_pods import WaitingPods
from extender.actions.leadership import Leadership
from extender.actions.reporter import Reporter
from extender.kube.cache import Cache
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement.engine import Engine
from extender.placement.steps import Steps
from extender.telemetry.metrics import Metrics

_MAX_MEMBERS_TOLD = 64  # each Event is a write


def _never(members: Sequence[PodInfo]) -> Steps[bool]:
    yield from ()
    return False


@dataclass
class Surroundings:
    """With a snapshot there is nobody to nudge or to tell."""

    engine: Engine
    waiting: WaitingPods
    cache: Cache
    leadership: Leadership
    metrics: Metrics
    reporter: Reporter | None = None
    nudge: Callable[[list[Pod]], None] = lambda pods: None
    # Where this is true of a job's members, nobody may be evicted for them by priority.
    reclaims_for: Callable[[Sequence[PodInfo]], Steps[bool]] = _never
    nominated_nodes: Callable[[], list[str]] = list  # by --plan-ahead
    errands: asyncio.Queue[Coroutine[Any, Any, object]] = field(default_factory=asyncio.Queue)

    @property
    def is_ready(self) -> bool:
        return self.leadership.active and self.cache.synced

    def start(self, errand: Coroutine[Any, Any, object]) -> None:
        """In the background, so that no verb waits for it."""
        self.errands.put_nowait(errand)

    def tell(self, pods: Iterable[Pod], reason: str, message: str, kind: str = "Normal") -> None:
        if self.reporter:
            for pod in islice(pods, _MAX_MEMBERS_TOLD):
                self.reporter.event(pod, reason, message, kind)
