"""A snapshot file in place of an API server. Writes change memory only."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

from extender.cluster.state import Cluster
from extender.kube.api import Binding, Conflict, NotFound
from extender.kube.catalog_kinds import FOR_TOOLS, warn_of_unread_devices
from extender.kube.kinds import NODES, PODS, Kind, MirroredKind, Witness, log_set_aside
from extender.model.errors import InvalidInput, excerpt, located
from extender.model.gpu.shares import ALLOCATED, LOCK
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json, read_documents
from extender.model.parsing.limits import OverLimit
from extender.model.parsing.object_schema import NAMED
from extender.model.parsing.objects import field_of, may_be_of_group, objects_in
from extender.model.pod.record import namespace_of, read_pod

MAX_SNAPSHOT_MIB = 2048  # 150,000 pods, the most that Kubernetes supports, at 14 KiB each
_Key: TypeAlias = tuple[str, str, str]  # kind, namespace, name


class Snapshot:
    def __init__(self, path: Path, cluster: Cluster, witness: Witness | None = None) -> None:
        self._cluster = cluster
        documents = read_documents(path, MAX_SNAPSHOT_MIB)
        with located(path):
            self._objects = load_objects(cluster, objects_in(documents), witness)
            if not any(cluster.nodes):
                raise InvalidInput("holds no Node; save it with `kubectl get nodes,pods,pdb -A -o yaml`")
        self.listed = _listed_in(documents)
        for kind in self.listed:
            kind.mark_listed(cluster)
        cluster.knows_pods = True
        warn_of_unread_devices(cluster)

    async def read(self, kind: Kind, name: str, namespace: str = "") -> Json:
        try:
            return self._objects[kind.name, namespace, name]
        except KeyError:
            raise NotFound(f"the snapshot has no {kind.name} {excerpt(name)}") from None

    async def bind(self, binding: Binding, before_sending: Callable[[], None]) -> None:
        raw = await self.read(PODS, binding.name, binding.namespace)
        pod = read_pod(raw)
        if pod.node or binding.uid != pod.uid:
            raise Conflict("the pod is already bound, or has another UID")
        before_sending()
        raw.setdefault("spec", {})["nodeName"] = binding.node
        _merge(raw, {"metadata": {"annotations": dict(binding.annotations or {})}})
        self._cluster.set_pod(read_pod(raw))
        if ALLOCATED in (binding.annotations or {}):  # no device plugin will come to release the node's lock
            await self.patch(NODES, binding.node, "", {"metadata": {"annotations": {LOCK: None}}})

    async def patch(self, kind: Kind, name: str, namespace: str, changes: Json) -> Json:
        raw = await self.read(kind, name, namespace)
        _merge(raw, changes)
        return raw


def load_objects(
    cluster: Cluster,
    objects: Iterable[tuple[str, Json]],
    witness: Witness | None = None,
    default_namespace: str = "default",
    marks_listed: bool = True,
) -> dict[_Key, Json]:
    loaded: dict[_Key, Json] = {}
    for name, sent in objects:
        if not (kind := known_kind(name, sent)):
            continue
        metadata = conform(sent, NAMED, kind.name).get("metadata", {})
        if not metadata.get("name"):
            raise InvalidInput(f"a {kind.name} has no metadata.name")
        namespace = (metadata.get("namespace") or default_namespace) if kind.namespaced else ""
        key = kind.name, namespace, metadata["name"]
        if earlier := loaded.get(key):  # two outputs were joined; the later one is the newer
            kind.drop(cluster, kind.key(earlier["metadata"]))
        try:
            loaded[key] = conform(sent, kind.schema, kind.name)
            if kind.namespaced and namespace != namespace_of(metadata):
                loaded[key]["metadata"]["namespace"] = namespace
            kept = _put(cluster, kind, loaded[key])
        except InvalidInput as error:
            raise InvalidInput(f"{kind.name} {excerpt(metadata['name'])}: {error}") from None
        if marks_listed:
            kind.mark_listed(cluster)
        if witness:
            witness(kind, kept)
    return loaded


def _put(cluster: Cluster, kind: MirroredKind, conformed: Json) -> Json:
    """A typing error stops the reading. An object that is only too large is set aside, as on a cluster."""
    try:
        kind.put(cluster, conformed)
    except OverLimit as error:
        log_set_aside(kind, conformed, error)
        return kind.set_aside(cluster, conformed, str(error)) or conformed
    return conformed


def listing_name(kind: Kind) -> str:
    return f"{kind.group_version}/{kind.plural}"


def _listed_in(documents: list[Any]) -> list[MirroredKind]:
    """`snapshot` names the kinds that it read, since having no claims differs from not knowing them."""
    lists = [names for document in documents if isinstance(names := field_of(document, "listed"), list)]
    return [kind for kind in FOR_TOOLS if any(listing_name(kind) in names for names in lists)]


def known_kind(name: str, sent: Json) -> MirroredKind | None:
    kinds = (kind for kind in FOR_TOOLS if kind.name.lower() == name)
    return next((kind for kind in kinds if may_be_of_group(sent, kind.api_group)), None)


def _merge(target: Json, changes: Json) -> None:
    for key, value in changes.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        else:
            target[key] = value
