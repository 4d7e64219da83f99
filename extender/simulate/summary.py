"""The runs of all seeds as one set of figures, in the form that `--json` prints."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from extender.model.parsing.documents import Json
from extender.simulate.churn import Churn, Wait
from extender.simulate.fill import Figures, Fill
from extender.simulate.floor import Floor
from extender.simulate.workload import CARD, PodType, Workload


def describe(workload: Workload) -> Json:
    empty, pod_types = Floor(workload.machines), [pod.pod_type for pod in workload.pods]
    impossible = {pod_type for pod_type in set(pod_types) if not len(empty.fitting(pod_type))}
    return {
        "nodes": len(workload.machines),
        "gpus": workload.gpu_milli // CARD,
        "pods": len(pod_types),
        "pods_that_fit_no_node": sum(pod_type in impossible for pod_type in pod_types),
        "largest_pod_gpus": workload.largest_pod,
    }


def summarize_fills(fills: list[Fill]) -> Json:
    runs = [fill.figures._asdict() for fill in fills]
    means = {key: _mean(run[key] for run in runs) for key in Figures._fields}
    if means["first_refusal"] is not None:
        # Leaving out the runs that refused nothing would count only the worst.
        means["first_refusal"] = _mean(run["first_refusal"] or run["arrival_at_end"] for run in runs)
    return means | {"runs": [{key: _mean([value]) for key, value in run.items()} for run in runs]}


def summarize_churns(churns: list[Churn]) -> Json:
    by_size: defaultdict[tuple[float, str], list[Wait]] = defaultdict(list)
    for churn in churns:
        for wait in churn.waits:
            by_size[_size(wait.pod_type)].append(wait)
    return {
        "allocated": _mean(churn.allocated for churn in churns),
        "waits": {label: _summarize_waits(waits) for (_, label), waits in sorted(by_size.items())},
    }


def _summarize_waits(waits: list[Wait]) -> Json:
    minutes = [wait.minutes for wait in waits]
    return {
        "pods": len(waits),
        "mean_minutes": _mean(minutes),
        "p95_minutes": round(float(np.percentile(minutes, 95)), 2),
        "still_waiting": sum(not wait.is_over for wait in waits),
    }


def _size(pod_type: PodType) -> tuple[float, str]:
    if pod_type.is_share:
        return 0.5, "share"
    return pod_type.cards, {0: "no GPU", 1: "1 GPU"}.get(pod_type.cards, f"{pod_type.cards} GPUs")


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 2) if known else None
