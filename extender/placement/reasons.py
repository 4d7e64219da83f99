"""Turns the scores and the verdict behind a choice of node into its rationale."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from extender.cluster.arrays import Floats
from extender.model.pod.rationale import MAX_REASON_LENGTH, MAX_REASONS, MAX_REFUSALS, Rationale, rationale
from extender.placement.rules import Verdict
from extender.placement.scoring.scores import WeightedScore

NOT_OFFERED = "kube-scheduler's own filters, or not in its sample"


def by_score(parts: list[WeightedScore], totals: Floats, name_of: Callable[[int], str]) -> Rationale:
    """The runner-up is the best node that scored less, since a tied one would say nothing."""
    best = int(totals.argmax())
    if len(totals) == 1:
        return rationale(name_of(best), "only")
    is_level = totals == totals[best]
    tied = int(np.count_nonzero(is_level)) - 1
    second = int(np.where(is_level, -np.inf, totals).argmax()) if tied < len(totals) - 1 else 1
    gaps = sorted((part.weight * (part.points[second] - part.points[best]), part.name) for part in parts)
    reasons = tuple(name for gap, name in gaps[:MAX_REASONS] if gap < 0 and not is_level[second])
    return Rationale(
        version=1, node=name_of(best), how="best", reasons=reasons, runner_up=name_of(second), tied=tied
    )


def with_verdict(why: Rationale, verdict: Verdict, not_offered: int = 0) -> Rationale:
    counts = Counter({NOT_OFFERED: not_offered} if not_offered > 0 else {})
    for refusal, refused in verdict.refusals:
        if count := int(np.count_nonzero(refused)):
            counts[refusal.reason[:MAX_REASON_LENGTH]] += count
    fitting = int(np.count_nonzero(verdict.passing))
    return why.but(fitting=fitting, refused=counts.total(), refusals=dict(counts.most_common(MAX_REFUSALS)))


def with_counts_of(why: Rationale, earlier: Rationale | None) -> Rationale:
    """For a choice that is made after filter has answered."""
    if earlier is None:
        return why
    return why.but(fitting=earlier.fitting, refused=earlier.refused, refusals=earlier.refusals)
