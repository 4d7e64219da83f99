"""A pod's recorded decision, in sentences."""

from collections.abc import Iterator

from extender.model.pod.rationale import Rationale
from extender.placement.diagnostics import listed


def sentences(why: Rationale) -> Iterator[str]:
    if why.gang:
        yield "Its node was planned together with those of its gang."
    if why.how == "only":
        yield f"{why.node} was the only node that fitted."
    elif why.how == "reserved":
        yield f"Room had been kept for it on {why.node}, as after a preemption."
    elif why.how == "best":
        yield from _best(why, why.node)
    elif why.how == "shadow":
        yield f"kube-scheduler chose {why.node} alone, because enforcement was shadow."
        if why.preferred or why.runner_up:
            yield from _best(why, f"By the extender's own scores, {why.preferred or why.node}")
    else:
        ours = (
            f"although the extender preferred {why.preferred}"
            if why.preferred
            else "with no score from the extender"
        )
        yield f"kube-scheduler chose {why.node}, {ours}."
    if why.refused:
        others = why.refused - sum(why.refusals.values())
        counts = [f"{count:,} for: {reason}" for reason, count in why.refusals.items()]
        counts += [f"{others:,} for other reasons"] if others > 0 else []
        yield f"{why.refused:,} node(s) were refused. {'; '.join(counts)}."


def _best(why: Rationale, subject: str) -> Iterator[str]:
    level = f", level with {why.tied:,} other(s)" if why.tied else ""
    yield f"{subject} scored best of the {why.fitting:,} node(s) that fitted{level}."
    if why.reasons:
        yield f"The runner-up, {why.runner_up}, lost on {listed(why.reasons)}."
