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
        counts = [f"{reason} ({count:,})" for reason, count in why.refusals.items()]
        counts += [f"other reasons ({others:,})"] if others > 0 else []
        yield f"Refused on {_nodes(why.refused)}: {'; '.join(counts)}."


def _best(why: Rationale, subject: str) -> Iterator[str]:
    level = f", level with {why.tied:,} of them" if why.tied else ""
    yield f"{subject} scored best of the {_nodes(why.fitting)} that fitted{level}."
    if why.reasons:
        scores = listed(f"'{each}'" for each in why.reasons)
        yield f"The runner-up, {why.runner_up}, had a lower score for {scores}."


def _nodes(count: int) -> str:
    return "1 node" if count == 1 else f"{count:,} nodes"
