"""Finds the replacement of an evicted pod: any pod of its workload that was not there before."""

from extender.actions.waiting import comes_true
from extender.rebalance.state.census import Census
from extender.rebalance.state.residents import Resident


class Replacements:
    def __init__(self, census: Census, evicted: Resident) -> None:
        self._census = census
        self._workload = evicted.workload
        self._earlier = set(census.pods_of(self._workload))

    def exist(self) -> bool:
        return bool(self._new())

    async def node(self, seconds: float) -> str | None:
        await comes_true(self._placed, seconds)
        return next((each.pod.node for each in self._placed()), None)

    async def is_ready(self, seconds: float) -> bool:
        return await comes_true(lambda: any(map(_is_up, self._placed())), seconds)

    def _new(self) -> list[Resident]:
        pods = self._census.pods_of(self._workload)
        return [pods[uid] for uid in pods.keys() - self._earlier]

    def _placed(self) -> list[Resident]:
        """The oldest first: any other comes of a scale-up."""
        placed = (each for each in self._new() if each.pod.node)
        return sorted(placed, key=lambda each: (each.created, each.pod.name))


def _is_up(resident: Resident) -> bool:
    return resident.ready or (resident.pod.finished and resident.status().get("phase") == "Succeeded")
