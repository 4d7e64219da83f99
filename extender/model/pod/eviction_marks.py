"""Other projects' pod annotations that say whether a pod may be evicted."""

import math

from extender.model.parsing.times import seconds_in
from extender.model.selectors import Labels

EVICT = "descheduler.alpha.kubernetes.io/evict"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_MIRROR = "kubernetes.io/config.mirror"
_SOURCE = "kubernetes.io/config.source"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
EVICTION_MARKS = (EVICT, PREFER_NO_EVICTION, _MIRROR, _SOURCE, _SAFE_TO_EVICT, _DO_NOT_DISRUPT)


def is_static(annotations: Labels) -> bool:
    return _MIRROR in annotations or annotations.get(_SOURCE, "api") != "api"


def opts_out_until(annotations: Labels, started: float) -> float:
    """When the pod stops asking to be left alone: 0 if it never asked, and infinite if it never stops.

    An unknown value forbids eviction, because the autoscalers keep adding new ones.
    """
    if PREFER_NO_EVICTION in annotations or annotations.get(_SAFE_TO_EVICT, "true").strip().lower() != "true":
        return math.inf
    do_not_disrupt = annotations.get(_DO_NOT_DISRUPT, "false").strip().lower()
    if do_not_disrupt == "false":
        return 0
    try:
        return started + seconds_in(do_not_disrupt)
    except ValueError:  # "true", or a form that we cannot read
        return math.inf
