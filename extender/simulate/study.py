"""Each policy on each seed, in as many processes as there are cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from extender.model.policy import Policy
from extender.simulate.churn import Churn, churn, draw_visits
from extender.simulate.fill import Fill, arrival_order, fill
from extender.simulate.ours import Ours
from extender.simulate.placer import Placer
from extender.simulate.published import BestFit, Fgd
from extender.simulate.runs import Report, run_all
from extender.simulate.stock import MostAllocated, Stock
from extender.simulate.workload import CARD, Request, Workload

OURS = "kube-extender"
PLACERS: dict[str, type[Placer]] = {
    OURS: Ours,
    "fgd": Fgd,
    "best-fit": BestFit,
    "most-allocated": MostAllocated,
    "stock": Stock,
}

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Study:
    workload: Workload
    policies: Sequence[str]
    seeds: Sequence[int]
    policy: Policy
    as_given: bool = False
    processes: int = 1

    @property
    def caption(self) -> str:
        runs = f"{len(self.seeds)} seeds" if len(self.seeds) > 1 else f"seed {self.seeds[0]}"
        size = f"{len(self.workload.machines):,} nodes, {self.workload.gpu_milli // CARD:,} GPUs"
        return f"{size}, {len(self.workload.pods):,} pods listed; {'as given' if self.as_given else runs}"

    def arrivals(self, seed: int) -> list[Request]:
        return self.workload.pods if self.as_given else arrival_order(self.workload, seed)

    def fills(self, report: Report) -> dict[str, list[Fill]]:
        return self._run_all(self._fill, report)

    def churns(self, load: int, report: Report) -> dict[str, list[Churn]]:
        return self._run_all(partial(self._churn, load), report)

    def _fill(self, name: str, seed: int, report: Report) -> Fill:
        return fill(self.workload, self.arrivals(seed), self._placer(name, seed), report)

    def _churn(self, load: int, name: str, seed: int, report: Report) -> Churn:
        return churn(self.workload, draw_visits(self.workload, load, seed), self._placer(name, seed), report)

    def _placer(self, name: str, seed: int) -> Placer:
        return PLACERS[name](self.workload, self.policy, seed)

    def _run_all(
        self, run: Callable[[str, int, Report], _Result], report: Report
    ) -> dict[str, list[_Result]]:
        runs = [partial(run, name, seed) for name in self.policies for seed in self.seeds]
        results = iter(run_all(runs, self.processes, report))
        return {name: [next(results) for _ in self.seeds] for name in self.policies}
