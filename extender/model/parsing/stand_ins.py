"""What we keep in place of an object that we cannot take in. Each errs on the safe side."""

from itertools import islice

from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.selectors import Labels

# The annotation that marks a stand-in and gives the cause. No real key has brackets.
SET_ASIDE = "(set aside)"
_IDENTITY = ("name", "namespace", "uid", "creationTimestamp", "deletionTimestamp")
_OF_A_SPEC = ("nodeName", "schedulerName", "schedulingGates", "priority")


def cause_of(metadata: Json) -> str | None:
    """Why the object was set aside; None for a real one."""
    annotations: Labels = metadata.get("annotations", {})
    return annotations.get(SET_ASIDE)


def pod_stand_in(raw: Json, cause: str) -> Json:
    """Its node counts as having no room that we could know of. It has no owner, so nothing moves it."""
    spec = {
        key: value for key, value in _part(raw, "spec").items() if key in _OF_A_SPEC and value is not None
    }
    phase = _part(raw, "status").get("phase")
    status = {"phase": phase} if phase else {}
    return {"metadata": _metadata(raw, cause, limits.POD_LABELS), "spec": spec, "status": status}


def node_stand_in(raw: Json, cause: str) -> Json:
    """It takes no pod. Its labels keep the pods that it has in their topology domains."""
    return {"metadata": _metadata(raw, cause, limits.NODE_LABELS)}


def budget_stand_in(raw: Json, cause: str) -> Json:
    """It protects every pod of its namespace."""
    return {"metadata": _metadata(raw, cause, limits.POD_LABELS), "spec": {"selector": {}}}


def _metadata(raw: Json, cause: str, most_labels: limits.Limit) -> Json:
    # It has no resource version, so that a relist tries the real object again.
    metadata = _part(raw, "metadata")
    labels = dict(islice(_part(metadata, "labels").items(), most_labels.most))
    identity = {key: metadata[key] for key in _IDENTITY if metadata.get(key)}
    return identity | {"labels": labels, "annotations": {SET_ASIDE: cause}}


def _part(raw: Json, key: str) -> Json:
    return part if isinstance(part := raw.get(key), dict) else {}
