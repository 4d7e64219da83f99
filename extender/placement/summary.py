"""Why a pod fits nowhere, in the words that people and autoscalers know from kube-scheduler."""

from collections import Counter

import numpy as np

from extender.cluster.arrays import Mask
from extender.model.pod.record import Pod
from extender.placement import rules
from extender.placement.cycle_state import CycleState
from extender.placement.rule import Rule


def why_not(state: CycleState, nominees: list[Pod], applied: tuple[Rule, ...] = rules.ALL) -> str:
    """Each node counts under every reason of the first rule that it fails."""
    if not len(state.slots):
        return "no nodes available to schedule pods"
    counts: Counter[str] = Counter()
    unexplained = state.everywhere()
    with state.cluster.what_if(beside=nominees):
        _count_reasons(state, unexplained, counts, applied)
    if unexplained.any():
        _count_reasons(state, unexplained, counts, applied)
    reasons = sorted(f"{count} {reason}" for reason, count in counts.items() if count)
    return f"0/{len(state.slots)} nodes are available: {', '.join(reasons)}."


def _count_reasons(
    state: CycleState, unexplained: Mask, counts: Counter[str], applied: tuple[Rule, ...]
) -> None:
    for rule in applied:
        by_reason: dict[str, Mask] = {}
        for refusal, refused in rule(state):
            by_reason[refusal.reason] = (refused & unexplained) | by_reason.get(refusal.reason, False)
        for reason, refused in by_reason.items():
            counts[reason] += int(np.count_nonzero(refused))
            unexplained &= ~refused
