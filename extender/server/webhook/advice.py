"""What `kubectl apply` is told about annotations that would not do what their author meant."""

import difflib
from collections.abc import Iterator
from itertools import islice

from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import Json
from extender.model.pod.annotations import KEYS, PREFIX, read_annotations
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.model.selectors import Labels
from extender.server.webhook.routing import OPT_OUT

_MAX_KEYS = 64  # of one map; each is compared with ours while the verbs wait
_LIKE_OUR_PREFIX = 0.85  # as kube_extender.io or kube-extender, and unlike any other project's


def advice_on_pod(raw: Json, policy: Policy) -> Iterator[str]:
    metadata = raw.get("metadata", {})
    annotations = metadata.get("annotations", {})
    if OPT_OUT[0] in annotations:
        yield f"{OPT_OUT[0]} has no effect as an annotation; make it a label"
    faults = list(_faults_in(annotations, policy))
    # Some values are wrong only beside the rest of the pod.
    if not faults and (fault := read_pod_info(raw, policy).bad_annotation):
        faults.append(fault)
    yield from (f"kube-extender would keep the pod Pending: {fault}" for fault in faults)
    for key in islice(annotations, _MAX_KEYS):
        prefix, _, name = key.partition("/")
        if not key.startswith(PREFIX) and PREFIX + name in KEYS and _is_like_ours(prefix):
            yield f"annotation {excerpt(key)} has no effect; did you mean {PREFIX}{name}?"
    for key in KEYS:
        if key in metadata.get("labels", {}) and key not in annotations:
            yield f"{key} has no effect as a label; make it an annotation"


def advice_on_workload(metadata: Json, templates: list[Json], policy: Policy) -> Iterator[str]:
    for sort, key in (("label", OPT_OUT[0]), *(("annotation", key) for key in KEYS)):
        own, *of_pods = (each.get(f"{sort}s", {}) for each in (metadata, *(t["metadata"] for t in templates)))
        if key in own and all(key not in each for each in of_pods):
            yield f"{sort} {key} has no effect on the workload itself; put it in the pod template"
    for template in templates:
        yield from advice_on_pod(template, policy)


def _faults_in(annotations: Labels, policy: Policy) -> Iterator[str]:
    """Each by itself, so that one apply shows them all."""
    ours = (key for key in annotations if key.startswith(PREFIX) or key in policy.gpu.memory_annotations)
    for key in islice(ours, _MAX_KEYS):
        try:
            read_annotations({key: annotations[key]}, policy.gpu)
        except InvalidInput as error:
            yield str(error)


def _is_like_ours(prefix: str) -> bool:
    return difflib.SequenceMatcher(None, prefix[:64].lower(), PREFIX[:-1]).ratio() >= _LIKE_OUR_PREFIX
