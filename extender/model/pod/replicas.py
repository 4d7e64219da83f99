"""Pods come in bursts of replicas, which differ only in who they are. One parse serves them all."""

from collections import deque
from dataclasses import replace

from extender.model.dra.pod_claims import read_claim_entries
from extender.model.parsing.documents import Json
from extender.model.parsing.times import timestamp
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.policy import Policy

_IDENTITY = ("name", "uid", "resourceVersion", "creationTimestamp")
_TEMPLATES = 8  # the pods of several jobs arrive mixed


class ReplicaReader:
    def __init__(self) -> None:
        self._recent: deque[tuple[Policy, object, PodInfo]] = deque(maxlen=_TEMPLATES)

    def read(self, pod: Json, policy: Policy) -> PodInfo:
        """As `read_pod_info`, for a pod that has been through `conform`."""
        metadata, status = pod.get("metadata", {}), pod.get("status", {})
        # The claims that are made for each pod differ in their names.
        template = template_of(pod), status | {"resourceClaimStatuses": None, "nominatedNodeName": None}
        alike = (read for by, known, read in self._recent if by is policy and known == template)
        if metadata.get("uid") and (like := next(alike, None)):
            name, version = metadata.get("name", ""), metadata.get("resourceVersion", "")
            since = timestamp(metadata.get("creationTimestamp", ""))
            record = replace(like.pod, uid=metadata["uid"], name=name, resource_version=version, since=since)
            record.nominated_node = status.get("nominatedNodeName", "")
            if claims := record.resource_claims:
                record.resource_claims = claims._replace(entries=read_claim_entries(pod["spec"], status))
            return replace(like, pod=record)
        pod_info = read_pod_info(pod, policy)
        lacks_claims = "resourceClaims" in pod.get("spec", {}) and not pod_info.pod.resource_claims
        if not (is_personal(pod_info) or lacks_claims):
            self._recent.appendleft((policy, template, pod_info))
        return pod_info


def is_personal(pod_info: PodInfo) -> bool:
    """Claims can be named after their pod, and a rule can relax with its age."""
    return bool(pod_info.own_claims) or any(
        each.rule.relax_after is not None for each in pod_info.spread_rules
    )


def template_of(pod: Json) -> Json:
    """What a conformed pod has in common with its replicas."""
    metadata = {key: value for key, value in pod.get("metadata", {}).items() if key not in _IDENTITY}
    spec = pod.get("spec", {})
    # The volume of the service account's token has a random name, and nothing else that we read.
    volumes = [volume for volume in spec.get("volumes", ()) if volume.keys() - {"name"}]
    return {"metadata": metadata, "spec": spec | {"volumes": volumes}}
