"""A Lease as a lock. Only our own monotonic clock is trusted, never another machine's timestamps."""

import math
import time
from collections.abc import Callable
from datetime import UTC, datetime

from extender.kube.api import Conflict, NotFound
from extender.kube.client import KubeClient, path_of
from extender.kube.kinds import LEASES
from extender.model.parsing.documents import Json

# The holder stops at this share of the duration. The rest is for its last writes to land.
_TRUSTED_SHARE = 2 / 3


class Lease:
    def __init__(
        self,
        client: KubeClient,
        namespace: str,
        name: str,
        identity: str,
        seconds: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.name = name
        self.seconds = seconds
        self.term = 0  # rises each time that we gain the Lease after not holding it
        self._client = client
        self._namespace = namespace
        self._identity = identity
        self._clock = clock
        self._held_until = -math.inf
        self._observed: Json = {}
        self._observed_at = 0.0
        self._was_held = False

    @property
    def held(self) -> bool:
        return self._clock() < self._held_until

    async def claim(self) -> None:
        """Take the Lease if it is free or has lapsed; renew it if it is ours."""
        try:
            lease = await self._call("GET", self.name)
        except NotFound:
            lease = {"metadata": {"name": self.name}}
        spec = lease.get("spec", {})
        if spec != self._observed:
            self._observed, self._observed_at = spec, self._clock()
        ours = spec.get("holderIdentity") == self._identity
        if not ours:
            self._held_until = -math.inf
            if self._is_another_holder_alive(spec):
                return
        sent_at, now = self._clock(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        changes = {"holderIdentity": self._identity, "leaseDurationSeconds": self.seconds, "renewTime": now}
        if not ours:
            changes |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if await self._write(lease, spec | changes):
            self.term += not self.held
            self._held_until = sent_at + self.seconds * _TRUSTED_SHARE

    async def release(self) -> None:
        self._held_until = -math.inf
        for _ in range(2):  # our last renewal may still be on its way, and get there first
            lease = await self._call("GET", self.name)
            ours = lease.get("spec", {}).get("holderIdentity") == self._identity
            if not ours or await self._write(lease, lease["spec"] | {"holderIdentity": ""}):
                return

    def _is_another_holder_alive(self, spec: Json) -> bool:
        duration: int = spec.get("leaseDurationSeconds", self.seconds)
        # A Lease that vanished may have been deleted under a holder that has not noticed yet.
        vanished = not spec and self._was_held
        self._was_held = self._was_held or bool(spec.get("holderIdentity"))
        return (vanished or bool(spec.get("holderIdentity"))) and self._clock() < self._observed_at + duration

    async def _write(self, lease: Json, spec: Json) -> bool:
        body = {**lease, "apiVersion": LEASES.group_version, "kind": LEASES.name, "spec": spec}
        exists = "resourceVersion" in lease["metadata"]
        try:
            await (self._call("PUT", self.name, body) if exists else self._call("POST", "", body))
        except Conflict:
            return False
        return True

    async def _call(self, method: str, name: str, body: Json | None = None) -> Json:
        return await self._client.call(method, path_of(LEASES, self._namespace, name), body, self.seconds / 3)
