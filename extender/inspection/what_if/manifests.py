"""The objects of a what-if: its workloads, and what comes with them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from extender.cluster.state import Cluster
from extender.kube import catalog_kinds
from extender.kube.snapshot import known_kind, load_objects
from extender.model.errors import InvalidInput, excerpt, located
from extender.model.jobs import controller_of
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform, text
from extender.model.parsing.documents import Json
from extender.model.parsing.objects import Part, field_of, objects_in
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.model.workloads.kinds import workload_kind
from extender.model.workloads.templates import Workload, read_workload

MAX_REPLICAS = 100_000  # of one workload; each is built in memory
_LENT_KINDS = (
    catalog_kinds.PRIORITY_CLASSES,
    catalog_kinds.RUNTIME_CLASSES,
    catalog_kinds.LIMIT_RANGES,
    catalog_kinds.CLAIMS,
    catalog_kinds.CLAIM_TEMPLATES,
    catalog_kinds.RESOURCE_CLAIMS,
    catalog_kinds.NAMESPACES,
    catalog_kinds.SERVICES,
    *catalog_kinds.POD_GROUPS,
)
Objects: TypeAlias = list[tuple[str, Json]]  # each with its kind


class Manifests:
    """`namespace` is for objects that name none. Without it, the kubeconfig's context decides."""

    def __init__(self, objects: dict[str, Objects], namespace: str, tell: Callable[[str], None]) -> None:
        """The objects are by where they came from."""
        self._objects, self._namespace, self._tell = objects, namespace, tell

    def workloads(self, namespace: str) -> list[Workload]:
        """Tells of whatever has no part in the answer."""
        titles = {_title(*each) for objects in self._objects.values() for each in objects}
        found: list[Workload] = []
        for source, objects in self._objects.items():
            skipped: list[str] = []
            with located(source):
                for name, raw in objects:
                    found += _take_in(name, raw, self._namespace or namespace, titles, skipped)
            if skipped:
                self._tell(f"{source}: skipped {', '.join(skipped)}")
        if not found:
            raise InvalidInput("found no Pod, and no workload of a known kind that has any replica")
        return found

    def add_objects(self, cluster: Cluster, namespace: str) -> None:
        """Those that come with the pods, such as their PodGroup or PriorityClass, join the cluster."""
        for source, objects in self._objects.items():
            with located(source):
                others = [each for each in objects if not workload_kind(*each)]
                load_objects(cluster, others, default_namespace=self._namespace or namespace)

    @contextmanager
    def lent_to(self, cluster: Cluster, namespace: str) -> Iterator[None]:
        """For a cluster state that lives on, so only new objects that a pod looks up by name are added."""
        namespace, lent = self._namespace or namespace, []
        try:
            for name, raw in (each for objects in self._objects.values() for each in objects):
                if workload_kind(name, raw) or not (kind := known_kind(name, raw)):
                    continue
                metadata = conform(raw, object_schema.NAMED, kind.name).get("metadata", {})
                key = kind.key(
                    metadata
                    | {"name": metadata.get("name", ""), "namespace": metadata.get("namespace") or namespace}
                )
                if kind in _LENT_KINDS and key not in kind.keys(cluster):
                    load_objects(cluster, [(name, raw)], default_namespace=namespace, marks_listed=False)
                    lent.append((kind, key))
                else:
                    self._tell(f"skipped {_title(name, raw)}, since only those of the cluster count")
            yield
        finally:
            for kind, key in lent:
                kind.drop(cluster, key)


def objects_of(documents: list[Any]) -> Objects:
    # With a chart from a registry, `helm template` first prints what it has pulled.
    return list(objects_in([each for each in documents if not field_of(each, "Pulled")]))


def _take_in(
    name: str, raw: Json, namespace: str, titles: set[str], skipped: list[str]
) -> Iterator[Workload]:
    """`titles` are those of every object in the files."""
    title = _title(name, raw)
    if not (kind := workload_kind(name, raw)):
        skipped += [] if known_kind(name, raw) else [title]
        return
    metadata = Part(raw, name).read("metadata", object_schema.METADATA, {})
    hook = metadata.get("annotations", {}).get("helm.sh/hook", "install")
    if (owner := controller_of(metadata).lower()) in titles:  # as `kubectl get all` prints them
        skipped.append(f"{title} (made by {owner})")
    elif "install" not in hook and "upgrade" not in hook:
        skipped.append(f"{title} (a {hook} hook)")
    elif not (workload := read_workload(kind, raw, namespace)).replicas:
        skipped.append(f"{title} (no replicas)")
    else:
        _check(workload)
        skipped += [f"the volumeClaimTemplates of {title}"] if workload.claim_templates else []
        yield workload


def _check(workload: Workload) -> None:
    where = f"{workload.kind.name.lower()} {excerpt(workload.name)}"
    if workload.replicas > MAX_REPLICAS:
        raise InvalidInput(f"{where} has more than {MAX_REPLICAS:,} replicas")
    with located(where):
        for template in workload.templates:
            read_pod_info(template.pod, Policy())


def _title(kind: str, raw: Json) -> str:
    name = Part(raw, kind).read("metadata.name", text, "")
    return f"{kind}/{name}" if name else kind
