"""The pods that a manifest would create, for what-ifs."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from extender.model.errors import InvalidInput, excerpt, located
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.model.selectors import Labels

MAX_REPLICAS = 100_000  # each is built in memory
# The kind of the pods' owner, by the kind of the manifest.
_OWNERS = {
    "deployment": "ReplicaSet",
    "replicaset": "ReplicaSet",
    "replicationcontroller": "ReplicationController",
    "statefulset": "StatefulSet",
    "job": "Job",
    "cronjob": "Job",
}
POD_MAKERS = ("pod", *_OWNERS)


def pods_of(kind: str, sent: Json) -> Iterator[Json]:
    """`kind` is in lower case. Each is a new pod, even if the manifest was saved from a running one."""
    if kind == "pod":
        pod = conform(sent, object_schema.POD, kind)
        _check_readable(pod, kind, pod.get("metadata", {}).get("name", kind))
        yield _fresh(pod, pod.get("metadata", {}))
        return
    workload = _workload(kind, sent)
    metadata, spec = workload.get("metadata", {}), workload.get("spec", {})
    name, owner_kind = metadata.get("name", kind), _OWNERS[kind]
    if "template" not in spec:
        within = "spec.jobTemplate." if kind == "cronjob" else ""
        raise InvalidInput(f"{kind} {excerpt(name)} has no {within}spec.template")
    _check_readable(spec["template"], kind, name)
    count = min(spec.get("replicas", spec.get("parallelism", 1)), spec.get("completions", 2**31))
    if count > MAX_REPLICAS:
        raise InvalidInput(f"{kind} {excerpt(name)} has more than {MAX_REPLICAS:,} replicas")
    template = spec["template"].get("metadata", {})
    job = {"batch.kubernetes.io/job-name": name, "job-name": name} if owner_kind == "Job" else {}
    shared = {
        "namespace": metadata.get("namespace", ""),
        "labels": template.get("labels", {}) | job,
        "ownerReferences": [{"kind": owner_kind, "name": name, "controller": True}],
    }
    for index in range(count):
        yield _fresh(spec["template"], template | shared | {"name": f"{name}-{index}"})


def has_claim_templates(kind: str, sent: Json) -> bool:
    """`pods_of` gives the pods no volumes for these."""
    return kind == "statefulset" and bool(_workload(kind, sent).get("spec", {}).get("volumeClaimTemplates"))


def with_priority(pod: Json, classes: Mapping[str, Json]) -> Json:
    """Fill in what the API server would, from the pod's PriorityClass."""
    spec = pod["spec"]
    name = spec.get("priorityClassName") or next(
        (n for n, c in classes.items() if c.get("globalDefault")), ""
    )
    if "priority" in spec or not name:
        return pod
    if name not in classes:
        raise InvalidInput(f"PriorityClass {excerpt(name)} was not read; add it, or set spec.priority")
    implied = {
        "priority": classes[name].get("value", 0),
        "preemptionPolicy": classes[name].get("preemptionPolicy", ""),
    }
    return pod | {"spec": implied | spec}


def _workload(kind: str, sent: Json) -> Json:
    """A CronJob stands for one run of its Job."""
    if kind != "cronjob":
        return conform(sent, object_schema.WORKLOAD, kind)
    cron_job = conform(sent, object_schema.CRON_JOB, kind)
    return cron_job | {"spec": cron_job.get("spec", {}).get("jobTemplate", {}).get("spec", {})}


def _check_readable(pod: Json, kind: str, name: str) -> None:
    with located(f"{kind} {excerpt(name)}"):
        read_pod_info(pod, Policy())


def _fresh(pod: Json, metadata: Json) -> Json:
    kept = {key: value for key, value in metadata.items() if not key.endswith("Timestamp")}
    spec = pod.get("spec", {})
    if "affinity" in spec:
        spec = spec | {"affinity": _with_label_keys(spec["affinity"], kept.get("labels", {}))}
    return {"metadata": {"name": "pod", **kept, "uid": str(uuid.uuid4())}, "spec": spec}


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
