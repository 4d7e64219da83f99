"""Finds the replacement of an evicted pod: any pod of its workload that was not there before."""

from extender.kube.client import KubeClient
from extender.kube.scale import desired_replicas
from extender.rebalance.state.census import Census
from extender.rebalance.state.residents import Resident


class Replacements:
    def __init__(self, census: Census, client: KubeClient, evicted: Resident) -> None:
        self._census = census
        self._client = client
        self._evicted = evicted
        self._workload = evicted.pod.workload
        self._earlier = set(census.pods_of(self._workload))

    def exist(self) -> bool:
        return bool(self._new())

    def node(self) -> str | None:
        return next((each.pod.node for each in self._placed()), None)

    def is_ready(self) -> bool:
        return any(each.ready or (each.pod.finished and each.phase == "Succeeded") for each in self._placed())

    async def are_unwanted(self) -> bool:
        """Whether the controller has been scaled down, and so owes no replacement."""
        evicted = self._evicted
        if any(not each.pod.terminating for each in self._new()):
            return False
        wanted = await desired_replicas(self._client, evicted.pod.namespace, evicted.controller)
        pods = self._census.pods_of(self._workload).values()
        active = {each.pod.uid for each in pods if each.controller == evicted.controller and each.is_active}
        return wanted is not None and wanted <= len(active - {evicted.pod.uid})

    def _new(self) -> list[Resident]:
        pods = self._census.pods_of(self._workload)
        return [pods[uid] for uid in pods.keys() - self._earlier]

    def _placed(self) -> list[Resident]:
        """The oldest first, since any later one is from a scale-up."""
        placed = (each for each in self._new() if each.pod.node)
        return sorted(placed, key=lambda each: (each.created, each.pod.name))
