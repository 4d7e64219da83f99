"""Values that a newer Kubernetes may allow, and whose meaning we would have to guess."""

from collections.abc import Iterator

from extender.model.errors import excerpt
from extender.model.parsing.documents import Json
from extender.model.pod.demand import containers_of, is_pod_level
from extender.model.taints import TOLERATION_OPERATORS

_INCLUSION_POLICIES = ("Honor", "Ignore")


def unknown_value(raw: Json, field: str, known: tuple[str, ...]) -> str | None:
    """In words for a message. A field that is not set has its default, which we know."""
    value = raw.get(field)
    return f"the {field} {excerpt(value)}" if value and value not in known else None


def unknown_in_pod(spec: Json) -> str | None:
    """The first one, selectors aside."""
    return next(filter(None, _checks(spec)), None)


def _checks(spec: Json) -> Iterator[str | None]:
    for toleration in spec.get("tolerations", ()):
        if operator := unknown_value(toleration, "operator", TOLERATION_OPERATORS):
            yield f"{operator} of a toleration"
    for constraint in spec.get("topologySpreadConstraints", ()):
        yield unknown_value(constraint, "whenUnsatisfiable", ("DoNotSchedule", "ScheduleAnyway"))
        yield unknown_value(constraint, "nodeAffinityPolicy", _INCLUSION_POLICIES)
        yield unknown_value(constraint, "nodeTaintsPolicy", _INCLUSION_POLICIES)
    yield unknown_value(spec, "preemptionPolicy", ("PreemptLowerPriority", "Never"))
    for container in containers_of(spec):
        for rule in container.get("restartPolicyRules", ()):
            # A new action is likely to need a feature that only some nodes declare.
            if action := unknown_value(rule, "action", ("Restart", "RestartAllContainers")):
                yield f"{action} of a restart rule"
    pod_level = spec.get("resources", {})
    for resource in (*pod_level.get("requests", ()), *pod_level.get("limits", ())):
        if not is_pod_level(resource):
            yield f"the pod-level resource {excerpt(resource)}"
