"""Holds that the watch has not confirmed. Dropping one without asking could overfill its node."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from extender.cluster.state import Cluster
from extender.kube.api import Api, ApiError, NotFound
from extender.kube.kinds import PODS
from extender.model.errors import InvalidInput
from extender.model.pod.record import Pod, read_pod

HOLD_SECONDS = 30.0  # after this long with no word from the watch, we ask the API server
_MAX_CHECKS_PER_SWEEP = 16  # each is a call to the API server, and competes with binds


class HoldChecks:
    def __init__(self, cluster: Cluster, api: Api, is_being_bound: Callable[[Pod], bool]) -> None:
        # By UID: the pod version named by a write that got no answer, and so may yet land.
        self.unsettled: dict[str, str] = {}
        self._cluster = cluster
        self._api = api
        self._is_being_bound = is_being_bound
        self._kept: set[str] = set()

    @contextlib.contextmanager
    def keeping(self, uids: list[str]) -> Iterator[None]:
        """For pods that wait on something, such as a volume, before their bind begins."""
        self._kept.update(uids)
        try:
            yield
        finally:
            self._kept.difference_update(uids)

    async def sweep(self) -> None:
        self._cluster.expire_expected()
        assumed, oldest = self._cluster.holds.assumed, self._cluster.clock() - HOLD_SECONDS
        self.unsettled = {uid: version for uid, version in self.unsettled.items() if uid in assumed}
        in_doubt = (uid for uid, hold in assumed.items() if hold.since < oldest or uid in self.unsettled)
        due = [uid for uid in in_doubt if uid not in self._kept]
        await asyncio.gather(*map(self._check, due[:_MAX_CHECKS_PER_SWEEP]))

    async def _check(self, uid: str) -> None:
        cluster = self._cluster
        hold = cluster.holds.assumed.get(uid)
        if not hold or self._is_being_bound(hold.pod):
            return
        pod = None
        try:
            with contextlib.suppress(NotFound):
                pod = read_pod(await self._api.read(PODS, hold.pod.name, hold.pod.namespace))
        except (ApiError, InvalidInput):
            return
        if cluster.holds.assumed.get(uid) is not hold or self._is_being_bound(hold.pod):
            return
        if pod is None or pod.uid != uid or pod.finished:
            cluster.release(uid)
        elif pod.node:
            self.unsettled.pop(uid, None)
            cluster.hold(pod, pod.node)
        elif pod.resource_version != self.unsettled.get(uid) or cluster.clock() - hold.since > HOLD_SECONDS:
            cluster.release(uid)  # a write that names an older version can no longer land
