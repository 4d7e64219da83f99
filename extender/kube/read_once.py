"""A command's first contact with a live cluster: connecting, trying its rights, and one full read."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from extender.cluster.state import Cluster
from extender.kube.api import ApiError, Forbidden, NotFound
from extender.kube.catalog_kinds import FOR_TOOLS, warn_of_unread_devices
from extender.kube.client import KubeClient, path_of
from extender.kube.credentials import load_configuration
from extender.kube.informer import Informer
from extender.kube.kinds import MirroredKind, Witness
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json
from extender.telemetry.metrics import Metrics


@asynccontextmanager
async def connected(
    kubeconfig: Path | None, metrics: Metrics | None = None, context: str = ""
) -> AsyncIterator[KubeClient]:
    configuration = await load_configuration(kubeconfig, context)
    # `kubectl config use-context` must not change who a running command is.
    reload = partial(load_configuration, kubeconfig, configuration.context.name)
    client = KubeClient(configuration, reload, metrics or Metrics())
    try:
        yield client
    finally:
        await client.close()


async def check_access(client: KubeClient, kinds: Iterable[MirroredKind]) -> None:
    """For a command that starts a cache, which would retry a wrong address or a missing right for ever."""
    for kind in kinds:
        try:
            await client.get(f"{path_of(kind)}?limit=1")
        except ApiError as error:
            raise InvalidInput(f"cannot list {kind.plural}: {error}") from None


async def read_cluster(
    client: KubeClient, cluster: Cluster, witness: Witness | None = None, finished_too: bool = False
) -> list[MirroredKind]:
    """Returns the kinds that could be listed."""
    listed, metrics = [], Metrics()
    for kind in FOR_TOOLS:
        shown = replace(kind, put=partial(_show_and_put, witness, kind)) if witness else kind
        shown = replace(shown, field_selector="") if finished_too else shown
        try:
            await Informer(client, shown, cluster, metrics, watch_seconds=1).list_all()
            listed.append(kind)
        except ApiError as error:
            if not (kind.optional and isinstance(error, NotFound | Forbidden)):
                raise InvalidInput(f"cannot list {kind.plural}: {error}") from None
    cluster.knows_pods = True
    warn_of_unread_devices(cluster)
    return listed


def _show_and_put(witness: Witness, kind: MirroredKind, cluster: Cluster, raw: Json) -> bool | None:
    witness(kind, raw)
    return kind.put(cluster, raw)
