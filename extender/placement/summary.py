"""Why a pod fits nowhere, in the words that people and autoscalers know from kube-scheduler."""

from collections import Counter

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.cycle_state import Question


def why_not(question: Question, nominees: list[Pod]) -> str:
    """Each node counts under every reason of the first rule that it fails."""
    if not len(question.slots):
        return "no nodes available to schedule pods"
    counts: Counter[str] = Counter()
    unexplained = question.everywhere()
    with question.cluster.what_if(beside=nominees):
        _count_reasons(question, unexplained, counts)
    if unexplained.any():
        _count_reasons(question, unexplained, counts)
    reasons = sorted(f"{count} {reason}" for reason, count in counts.items() if count)
    return f"0/{len(question.slots)} nodes are available: {', '.join(reasons)}."


def _count_reasons(question: Question, unexplained: Mask, counts: Counter[str]) -> None:
    for rule in rules.ALL:
        by_reason: dict[str, Mask] = {}
        for refusal, refused in rule(question):
            by_reason[refusal.reason] = (refused & unexplained) | by_reason.get(refusal.reason, False)
        for reason, refused in by_reason.items():
            counts[reason] += int(np.count_nonzero(refused))
            unexplained &= ~refused
