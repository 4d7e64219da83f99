"""One trace under each way of queueing, and the figures of each."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from extender.model.parsing.documents import Json
from extender.model.policy import Policy
from extender.simulate.jobs import baselines
from extender.simulate.jobs.ours import Ours, node_name
from extender.simulate.jobs.replay import Start, replay
from extender.simulate.jobs.trace import TraceJob
from extender.simulate.runs import Report, run_all
from extender.simulate.study import OURS

_BASELINES = {"best-effort": baselines.BestEffort, "fifo": baselines.Fifo, "easy": baselines.Easy}
QUEUEINGS = (OURS, *_BASELINES)
HOUR = 3600


@dataclass(frozen=True)
class JobStudy:
    jobs: Sequence[TraceJob]  # each fits the empty cluster
    nodes: int
    policy: Policy
    declares_durations: bool = False

    @property
    def caption(self) -> str:
        durations = "declared" if self.declares_durations else "hidden"
        gangs = sum(job.pods > 1 for job in self.jobs)
        jobs = f"{len(self.jobs):,} job(s), {gangs:,} of them gangs"
        return f"{self.nodes:,} node(s), {jobs}; durations {durations}"

    def run(self, names: Sequence[str], processes: int, report: Report) -> dict[str, list[Start]]:
        return dict(
            zip(names, run_all([partial(self._run, n) for n in names], processes, report), strict=True)
        )

    def _run(self, name: str, report: Report) -> list[Start]:
        if name == OURS:
            return replay(
                self.jobs, self.nodes, Ours(self.nodes, self.policy, self.declares_durations), report
            )
        return replay(self.jobs, self.nodes, _BASELINES[name](self.nodes), report)


def summarize_waits(starts: Sequence[Start]) -> Json:
    hours = [each.wait / HOUR for each in starts]
    of_gangs = [each.wait / HOUR for each in starts if each.job.pods > 1]
    return {
        "mean_hours": fmean(hours),
        "gpu_weighted_hours": fmean(hours, [each.job.gpus for each in starts]),
        "gang_mean_hours": fmean(of_gangs) if of_gangs else None,
        "worst_hours": max(hours),
    }


def write_starts(path: Path, starts: Sequence[Start]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("job_id", "start", "nodes"))
        writer.writerows((each.job.name, each.at, "|".join(map(node_name, each.nodes))) for each in starts)
