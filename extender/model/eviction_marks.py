"""Other projects' pod annotations that say whether a pod may be evicted."""

from extender.model.selectors import Labels

EVICT = "descheduler.alpha.kubernetes.io/evict"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_MIRROR = "kubernetes.io/config.mirror"
_SOURCE = "kubernetes.io/config.source"
_AUTOSCALER_OPT_OUTS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
EVICTION_MARKS = (EVICT, PREFER_NO_EVICTION, _MIRROR, _SOURCE, *_AUTOSCALER_OPT_OUTS)


def is_static(annotations: Labels) -> bool:
    return _MIRROR in annotations or annotations.get(_SOURCE, "api") != "api"


def opts_out(annotations: Labels) -> bool:
    return PREFER_NO_EVICTION in annotations or any(
        annotations.get(key, "").strip().lower() == value for key, value in _AUTOSCALER_OPT_OUTS.items()
    )
