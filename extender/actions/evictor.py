"""The one caller of the Eviction API."""

from extender.actions.leadership import Leadership
from extender.kube.api import ApiError, NotFound
from extender.kube.cache import Cache
from extender.kube.client import KubeClient
from extender.model.pod.record import Pod


class CalledOff(ApiError):
    """We refused, and sent nothing."""


class Evictor:
    def __init__(self, client: KubeClient, cache: Cache, leadership: Leadership) -> None:
        self._client = client
        self._cache = cache
        self._leadership = leadership

    def check(self) -> None:
        if not self._leadership.active:
            raise CalledOff("called off: not the leader")
        if self._cache.stale:
            raise CalledOff("called off: the cache is stale")

    async def evict(self, pod: Pod, dry_run: bool = False, grace_seconds: int | None = None) -> bool:
        """False if the pod is gone. Raises Conflict if another has its name, TooManyRequests for a budget."""
        self.check()
        try:
            await self._client.evict(pod.name, pod.namespace, pod.uid, dry_run, grace_seconds)
        except NotFound:
            return False
        return True
