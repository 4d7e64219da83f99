"""The features that a node has to list in `status.declaredFeatures` before it can run a pod."""

from extender.model.parsing.documents import Json
from extender.model.pod.demand import containers_of


def required_features(spec: Json) -> frozenset[str]:
    """A pod does not name them: as in kube-scheduler, they follow from the fields that it uses."""
    features = set()
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        features.add("UserNamespacesHostNetworkSupport")
    for container in containers_of(spec):
        for rule in container.get("restartPolicyRules", ()):
            if rule.get("action") == "RestartAllContainers":
                features.add("RestartAllContainersOnContainerExits")
        for mount in container.get("volumeMounts", ()):
            if mount.get("bindMountOptions"):
                features.add("VolumeBindMountOptions")
    return frozenset(features)
