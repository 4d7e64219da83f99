"""Each policy on each seed, in as many processes as there are cores."""

import multiprocessing
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

from extender.model.policy import Policy
from extender.simulate.churn import Churn, churn, draw_visits
from extender.simulate.fill import Fill, arrival_order, fill
from extender.simulate.ours import Ours
from extender.simulate.placer import Placer
from extender.simulate.published import BestFit, Fgd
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
_Report: TypeAlias = Callable[[float], None]  # is told how much is done, from 0 to 1
_REPORT_SECONDS = 0.2  # often enough for a smooth progress bar
_done: Any = None  # in a worker: how much of each run is done, in memory shared with the parent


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

    def fills(self, report: _Report) -> dict[str, list[Fill]]:
        return self._run_all(self._fill, report)

    def churns(self, load: int, report: _Report) -> dict[str, list[Churn]]:
        return self._run_all(partial(self._churn, load), report)

    def _fill(self, name: str, seed: int, report: _Report) -> Fill:
        return fill(self.workload, self.arrivals(seed), self._placer(name, seed), report)

    def _churn(self, load: int, name: str, seed: int, report: _Report) -> Churn:
        return churn(self.workload, draw_visits(self.workload, load, seed), self._placer(name, seed), report)

    def _placer(self, name: str, seed: int) -> Placer:
        return PLACERS[name](self.workload, self.policy, seed)

    def _run_all(
        self, run: Callable[[str, int, _Report], _Result], report: _Report
    ) -> dict[str, list[_Result]]:
        runs = [partial(run, name, seed) for name in self.policies for seed in self.seeds]
        processes = min(self.processes, len(runs))
        results = iter(_in_parallel(runs, processes, report) if processes > 1 else _in_turn(runs, report))
        return {name: [next(results) for _ in self.seeds] for name in self.policies}


def _in_turn(runs: Sequence[Callable[[_Report], _Result]], report: _Report) -> list[_Result]:
    def report_part(finished: int, done: float) -> None:
        report((finished + done) / len(runs))

    return [run(partial(report_part, finished)) for finished, run in enumerate(runs)]


def _in_parallel(
    runs: Sequence[Callable[[_Report], _Result]], processes: int, report: _Report
) -> list[_Result]:
    context = multiprocessing.get_context("spawn")  # the progress bar has a thread, which rules out fork
    done = context.RawArray("d", len(runs))
    others = set(multiprocessing.active_children())
    with context.Pool(processes, _start_worker, (done,)) as pool:
        workers = set(multiprocessing.active_children()) - others
        results = pool.starmap_async(_work, enumerate(runs), chunksize=1)
        while not results.ready():
            # A pool would wait for ever for the run of a worker that was killed.
            if not all(worker.is_alive() for worker in workers):
                raise RuntimeError("a worker process died; if memory ran out, lower --processes")
            report(sum(done) / len(runs))
            results.wait(_REPORT_SECONDS)
        return results.get()


def _start_worker(done: Any) -> None:
    global _done
    _done = done
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the workers


def _work(position: int, run: Callable[[_Report], _Result]) -> _Result:
    return run(partial(_done.__setitem__, position))
