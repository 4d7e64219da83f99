"""What nodes and pods really use, from metrics-server or Prometheus."""

import base64
import math
from typing import NamedTuple

import aiohttp
import orjson

from extender.kube.api import ApiError
from extender.kube.client import CALL_SECONDS, KubeClient, path_of
from extender.kube.kinds import Kind
from extender.model.errors import excerpt
from extender.model.parsing.documents import Json
from extender.model.parsing.quantity import amount_of

# The one "resource" that a Prometheus query measures, as a share of the node.
METRIC_RESOURCE = "MetricResource"
_NODE_METRICS = Kind("NodeMetrics", "nodes", "metrics.k8s.io/v1beta1", namespaced=False)
_POD_METRICS = Kind("PodMetrics", "pods", "metrics.k8s.io/v1beta1")
_SECRETS = Kind("Secret", "secrets")
_MEASURED = ("cpu", "memory")
_TOKEN_KEY = "prometheusAuthToken"
_MAX_REPLY_MIB = 32  # over 6 KiB for each of 5,000 nodes
_UNREADABLE = (KeyError, TypeError, ValueError, AttributeError, IndexError)


class Usage(NamedTuple):
    nodes: dict[str, dict[str, float]]
    pods: dict[str, dict[str, float]]  # by namespace/name


async def from_metrics_server(client: KubeClient) -> Usage:
    nodes, pods = [await client.get(path_of(kind)) for kind in (_NODE_METRICS, _POD_METRICS)]
    try:
        return Usage(
            {each["metadata"]["name"]: _summed([each]) for each in nodes["items"] if _is_whole(each)},
            {_full_name(each["metadata"]): _summed(each.get("containers") or []) for each in pods["items"]},
        )
    except _UNREADABLE as error:
        raise ApiError(f"an unreadable reply: {excerpt(error)}") from None


async def from_prometheus(client: KubeClient, url: str, query: str, secret: tuple[str, str] | None) -> Usage:
    """`secret` is the namespace and name of the Secret with a bearer token."""
    headers = {"Authorization": f"Bearer {await _token(client, *secret)}"} if secret else {}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=CALL_SECONDS)) as session,
            session.get(f"{url.rstrip('/')}/api/v1/query", params={"query": query}, headers=headers) as reply,
        ):
            body = await _body_of(reply)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise ApiError(f"no answer: {str(error) or type(error).__name__}") from None
    if not reply.ok:
        raise ApiError(f"status {reply.status}: {excerpt(body.decode(errors='replace'), 200)}")
    try:
        samples = orjson.loads(body)["data"]["result"]
        shares = {each["metric"]["instance"]: float(each["value"][1]) for each in samples}
    except _UNREADABLE:
        raise ApiError("the query must give a vector whose `instance` label is the node's name") from None
    if len(shares) < len(samples):
        raise ApiError("the query must give one sample for each `instance`")
    if any(share < 0 or share > 1 for share in shares.values()):
        raise ApiError("the query must give values from 0 to 1")
    return Usage({node: {METRIC_RESOURCE: n} for node, n in shares.items() if not math.isnan(n)}, {})


async def _body_of(reply: aiohttp.ClientResponse) -> bytearray:
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > _MAX_REPLY_MIB * 2**20:
            raise ApiError(f"the reply is over {_MAX_REPLY_MIB} MiB")
    return body


async def _token(client: KubeClient, namespace: str, name: str) -> str:
    secret = await client.read(_SECRETS, name, namespace)
    try:
        return base64.b64decode(secret["data"][_TOKEN_KEY]).decode().strip()
    except _UNREADABLE:
        raise ApiError(f"the Secret {namespace}/{name} has no readable key {_TOKEN_KEY}") from None


def _full_name(metadata: Json) -> str:
    return f"{metadata['namespace']}/{metadata['name']}"


def _is_whole(sample: Json) -> bool:
    """A node with half a sample would look idle, and draw load."""
    return all(resource in sample["usage"] for resource in _MEASURED)


def _summed(parts: list[Json]) -> dict[str, float]:
    return {
        resource: sum(amount_of(resource, part["usage"].get(resource, "0")) for part in parts)
        for resource in _MEASURED
    }
