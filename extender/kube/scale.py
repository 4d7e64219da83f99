"""How many pods a controller wants. The `scale` subresource says so without showing the pod template."""

from extender.kube.api import ApiError
from extender.kube.client import KubeClient, path_of
from extender.kube.kinds import Kind

SCALABLE = {
    name: Kind(name, f"{name.lower()}s", group_version)
    for name, group_version in (
        ("ReplicaSet", "apps/v1"),
        ("StatefulSet", "apps/v1"),
        ("ReplicationController", "v1"),
    )
}


async def desired_replicas(client: KubeClient, namespace: str, controller: str) -> int | None:
    """`controller` is Kind/name. None for any other kind, or if the API server does not say."""
    kind, _, name = controller.partition("/")
    if kind not in SCALABLE:
        return None
    try:
        scale = await client.get(path_of(SCALABLE[kind], namespace, name) + "/scale")
    except ApiError:
        return None
    return int(scale.get("spec", {}).get("replicas", 0))
