"""Which multi-pod job a pod belongs to, by the conventions of the common job controllers."""

from extender.model.documents import Json

# The keys whose values together name one job, outermost controller first:
# a JobSet's pods also carry their Job's labels.
_CONVENTIONS = (
    ("scheduling.x-k8s.io/pod-group",),
    ("pod-group.scheduling.sigs.k8s.io",),
    ("scheduling.k8s.io/group-name",),
    ("scheduling.volcano.sh/group-name",),
    ("kueue.x-k8s.io/pod-group-name",),
    ("jobset.sigs.k8s.io/jobset-name",),
    ("leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"),
    ("training.kubeflow.org/job-name",),
    ("ray.io/cluster",),
    ("batch.kubernetes.io/job-name",),
    ("job-name",),
)
JOB_KEYS = tuple(key for keys in _CONVENTIONS for key in keys)


def job_of(metadata: Json, spec: Json) -> str | None:
    """A name that the job's pods share, unique within their namespace."""
    if group := spec.get("schedulingGroup", {}).get("podGroupName"):
        return f"podGroup={group}"
    if workload := spec.get("workloadRef"):
        return "workload=" + "/".join(workload.get(k, "") for k in ("name", "podGroup", "podGroupReplicaKey"))
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    for keys in _CONVENTIONS:
        if keys[0] in labels or keys[0] in annotations:
            return f"{keys[0]}=" + "/".join(labels.get(key) or annotations.get(key, "") for key in keys)
    return None
