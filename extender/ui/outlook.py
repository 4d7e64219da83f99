"""The cluster as the pages see it. What they share is worked out once for each version of it."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from extender.inspection.pending import Pending
from extender.kube.api import Api
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.model.gpu.vendors import count_gpus
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod
from extender.placement.engine import Engine
from extender.placement.queueing.line import WaitingJob, line_of
from extender.placement.queueing.preview import hold_as_a_server_would
from extender.placement.survey.gpu_map import Appetite, Model, map_gpus

_AGEING_SECONDS = 30  # pages show ages, and holds expire, so a cluster that stands still still changes


class Moment:
    """Good only until the cluster changes."""

    def __init__(self, engine: Engine, pending: Pending) -> None:
        self.engine, self.cluster, self.pending = engine, engine.cluster, pending
        self.waiting: list[PodInfo] = pending.read(engine.policy)
        hold_as_a_server_would(engine, self.waiting)

    @cached_property
    def models(self) -> list[Model]:
        return map_gpus(self.engine, Appetite())

    @cached_property
    def line(self) -> list[WaitingJob]:
        return line_of(self.cluster, self.waiting)

    @cached_property
    def gpu_pods(self) -> dict[str, list[Pod]]:
        """By node."""
        found = defaultdict[str, list[Pod]](list)
        for pod in self.cluster.pods.values():
            if pod.node and pod.gpu_request:
                found[pod.node].append(pod)
        return found

    @cached_property
    def namespaces(self) -> list[str]:
        """Those that have a GPU pod."""
        return sorted({pod.namespace for pods in self.gpu_pods.values() for pod in pods})

    def team_of(self, pod: Pod) -> str | None:
        teams = self.engine.teams
        return teams.team_of(pod) if teams else None

    def gpus_of(self, pod: Pod) -> int:
        return count_gpus(pod.demand, self.engine.policy.gpu.resources)


@dataclass
class Outlook:
    title: str  # the context or the file
    engine: Engine
    pending: Pending
    api: Api
    cache: Cache
    client: KubeClient | None = None  # of a live cluster
    schedulers: Sequence[str] = ()  # the release's, if one was found
    doubts: Sequence[str] = ()  # about the release's settings

    def __post_init__(self) -> None:
        self._moment: tuple[str, Moment] | None = None

    @property
    def version(self) -> str:
        """Changes whenever a page may."""
        cluster = self.engine.cluster
        parts = (
            cluster.revision,
            self.pending.version,
            id(self.engine.policy),
            self.cache.synced,
            *self.blind_spots,
        )
        return f"{hash(parts):x}-{int(time.time() // _AGEING_SECONDS):x}"

    @property
    def trouble(self) -> str:
        if self.cache.stale:
            return "The API server has gone quiet, so this may be out of date. Still trying."
        kinds = ", ".join(self.cache.stale_kinds)
        return kinds and f"These cannot be read, so some of this may be wrong: {kinds}."

    @property
    def blind_spots(self) -> list[str]:
        """Unlike `trouble`, these do not pass by themselves."""
        kinds = ", ".join(self.cache.forbidden_kinds)
        return [*self.doubts, *([f"you may not read {kinds}"] if kinds else [])]

    def now(self) -> Moment:
        if self._moment is None or self._moment[0] != self.version:
            moment = Moment(self.engine, self.pending)
            self._moment = self.version, moment  # after it, since holding room is a change too
        return self._moment[1]
