"""We follow Kubernetes 1.34. This is where older releases differ, and so are not compared."""

from tests.e2e.differential.random_clusters import STRATEGIES
from tests.e2e.differential.rewriting import rewritten, without_field


def why_score_differs(minor, score):
    if minor < 33 and score in STRATEGIES:
        return "older releases score a placed pod's sidecars as if they were init containers"
    if minor < 33 and score == "BalancedAllocation":
        return "older releases also score pods that request nothing"
    return None


def within_reach_of(minor, generated):
    """The cluster without what that release ignores or reads differently."""
    if minor >= 34:
        return generated
    for pod in (each for each in (*generated.objects, *generated.probes) if each["kind"] == "Pod"):
        spec = pod["spec"] = rewritten(pod["spec"], _without_negative_namespace_selector)
        spec.pop("resources", None)  # pod-level resources are off by default
        for container in spec.get("initContainers", ()):
            container.pop("ports", None)  # a sidecar's host ports are not counted
        if minor < 31 and "affinity" in spec:  # the API server drops these
            spec["affinity"] = without_field(
                "matchLabelKeys", without_field("mismatchLabelKeys", spec["affinity"])
            )
    if minor < 33:  # in-place resizes are off by default
        return generated._replace(
            statuses=[each for each in generated.statuses if "containerStatuses" not in each[1]]
        )
    return generated


def _without_negative_namespace_selector(part):
    expressions = part.get("namespaceSelector", {}).get("matchExpressions", ())
    if any(each["operator"] in ("NotIn", "DoesNotExist") for each in expressions):
        return without_field("namespaceSelector", part)
    return part
