"""Whether to stand in for a kube-scheduler, going by its Lease and our own monotonic clock."""

import asyncio
import logging
import math
from collections.abc import Callable
from typing import NamedTuple

from extender.kube.api import ApiError
from extender.kube.client import KubeClient, path_of
from extender.kube.kinds import LEASES
from extender.model.parsing.documents import Json

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25  # several reads within TRUST_SECONDS, so that the permission does not lapse between two
# Our permission to write lapses this long after the read that granted it was sent.
TRUST_SECONDS = 1.0
# A scheduler that stops cleanly cuts its Lease to 1 s. Its standby gets this long to take over.
MIN_SILENCE_SECONDS = 5.0


class RescueSettings(NamedTuple):
    scheduler_name: str
    lease_namespace: str
    lease_name: str


class Rescue:
    def __init__(self, client: KubeClient, settings: RescueSettings, clock: Callable[[], float]) -> None:
        self.scheduler_name = settings.scheduler_name
        self._client = client
        self._path = path_of(LEASES, settings.lease_namespace, settings.lease_name)
        self._clock = clock
        self._spec: Json | None = None
        self._silent_since = 0.0
        self._allowed_until = -math.inf
        self._last_logged = ""

    @property
    def active(self) -> bool:
        return self._clock() < self._allowed_until

    async def run(self) -> None:
        while True:
            await self._look()
            await asyncio.sleep(_POLL_SECONDS)

    async def _look(self) -> None:
        sent_at = self._clock()
        try:
            spec = (await self._client.call("GET", self._path, seconds=MIN_SILENCE_SECONDS)).get("spec", {})
        except ApiError as error:
            # A missing Lease proves nothing, and an API server that we cannot reach kept it from renewing.
            self._spec, self._allowed_until = None, -math.inf
            self._log_change("cannot read the scheduler's Lease, so there is no rescue", error=str(error))
            return
        if spec != self._spec:
            self._spec, self._silent_since = spec, self._clock()
        lease_seconds = spec.get("leaseDurationSeconds", 15)  # kube-scheduler's default
        expired = sent_at - self._silent_since > max(lease_seconds, MIN_SILENCE_SECONDS)
        self._allowed_until = sent_at + TRUST_SECONDS if expired else -math.inf
        self._log_change("the scheduler's Lease has expired: rescuing" if expired else "not rescuing")

    def _log_change(self, message: str, **fields: str) -> None:
        if message != self._last_logged:
            self._last_logged = message
            log.warning(message, extra={"scheduler": self.scheduler_name, **fields})
