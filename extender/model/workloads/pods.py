"""The pods that a controller would make from a template, for what-ifs."""

import uuid
from collections.abc import Iterator
from typing import Any

from extender.model.parsing.documents import Json
from extender.model.selectors import Labels
from extender.model.workloads.templates import Template, Workload


def pods_of(workload: Workload, template: Template, admitted: Json, group: int) -> Iterator[Json]:
    """`admitted` is the template's pod, as admission leaves it."""
    role, metadata = template.role, admitted["metadata"]
    for index in range(role.first_index, role.first_index + template.replicas):
        words = {"name": workload.name, "role": template.role_name, "group": group, "index": index}
        labels = metadata.get("labels", {}) | {key: each.format(**words) for key, each in role.labels.items()}
        own = {"name": role.pod_name.format(**words), "labels": labels}
        yield new_pod(admitted | {"metadata": metadata | own})


def new_pod(pod: Json) -> Json:
    """As it would be created now, even if it was saved from a running one."""
    kept = {key: value for key, value in pod.get("metadata", {}).items() if not key.endswith("Timestamp")}
    spec = pod.get("spec", {})
    if "affinity" in spec:
        spec = spec | {"affinity": _with_label_keys(spec["affinity"], kept.get("labels", {}))}
    return {"metadata": kept | {"uid": str(uuid.uuid4())}, "spec": spec}


def _with_label_keys(part: Any, labels: Labels) -> Any:
    """The API server writes matchLabelKeys and mismatchLabelKeys into each affinity term's selector."""
    if isinstance(part, list):
        return [_with_label_keys(each, labels) for each in part]
    if not isinstance(part, dict):
        return part
    if "labelSelector" not in part:
        return {key: _with_label_keys(each, labels) for key, each in part.items()}
    implied = [
        {"key": key, "operator": operator, "values": [labels[key]]}
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in part.get(field, ())
        if key in labels
    ]
    selector = part["labelSelector"]
    return part | {
        "labelSelector": selector | {"matchExpressions": [*selector.get("matchExpressions", ()), *implied]}
    }
