"""Reads a live cluster once, for commands that do not stay to watch it."""

from functools import partial
from pathlib import Path

from extender.cluster.state import Cluster
from extender.kube.api import ApiError, Forbidden, NotFound
from extender.kube.catalog_kinds import FOR_WHAT_IFS
from extender.kube.client import KubeClient
from extender.kube.credentials import load_configuration
from extender.kube.informer import Informer
from extender.model.errors import InvalidInput
from extender.telemetry.metrics import Metrics


async def read_cluster(kubeconfig: Path | None, cluster: Cluster) -> None:
    load, metrics = partial(load_configuration, kubeconfig), Metrics()
    client = KubeClient(await load(), load, metrics)
    try:
        for kind in FOR_WHAT_IFS:
            try:
                await Informer(client, kind, cluster, metrics, watch_seconds=1).list_all()
            except ApiError as error:
                if not (kind.optional and isinstance(error, NotFound | Forbidden)):
                    raise InvalidInput(f"cannot list {kind.plural}: {error}") from None
    finally:
        await client.close()
    cluster.knows_pods = True
