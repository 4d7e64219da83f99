"""Pods come in bursts of replicas, which differ only in who they are. One parse serves them all."""

from dataclasses import replace

from extender.model.dra.pod_claims import read_claim_entries
from extender.model.parsing.documents import Json
from extender.model.parsing.times import timestamp
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.policy import Policy

_IDENTITY = ("name", "uid", "resourceVersion", "creationTimestamp")


class ReplicaReader:
    def __init__(self) -> None:
        self._last: tuple[object, Policy, PodInfo] | None = None

    def read(self, pod: Json, policy: Policy) -> PodInfo:
        """As `read_pod_info`, for a pod that has been through `conform`."""
        metadata, status = pod.get("metadata", {}), pod.get("status", {})
        # The claims that are made for each pod differ in their names.
        template = template_of(pod), status | {"resourceClaimStatuses": None}
        if self._last and self._last[1] is policy and self._last[0] == template and metadata.get("uid"):
            like = self._last[2]
            name, version = metadata.get("name", ""), metadata.get("resourceVersion", "")
            since = timestamp(metadata.get("creationTimestamp", ""))
            record = replace(like.pod, uid=metadata["uid"], name=name, resource_version=version, since=since)
            if claims := record.resource_claims:
                record.resource_claims = claims._replace(entries=read_claim_entries(pod["spec"], status))
            return replace(like, pod=record)
        pod_info = read_pod_info(pod, policy)
        lacks_claims = "resourceClaims" in pod.get("spec", {}) and not pod_info.pod.resource_claims
        self._last = None if is_personal(pod_info) or lacks_claims else (template, policy, pod_info)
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
