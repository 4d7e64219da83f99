"""The files of a what-if, as given with -f."""

from collections.abc import Iterator
from pathlib import Path

from extender.cli.terminal import warn
from extender.cluster.state import Cluster
from extender.kube.snapshot import MAX_SNAPSHOT_MIB, known_kind, load_objects
from extender.model.errors import InvalidInput, excerpt, located
from extender.model.jobs import controller_of
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import text
from extender.model.parsing.documents import STANDARD_INPUT, Json, read_documents
from extender.model.parsing.objects import Part, field_of, objects_in
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.model.workloads.kinds import workload_kind
from extender.model.workloads.templates import Workload, read_workload

MAX_REPLICAS = 100_000  # of one workload; each is built in memory
_SUFFIXES = (".yaml", ".yml", ".json")


class Manifests:
    """`namespace` is for objects that name none. Without it, the kubeconfig's context decides."""

    def __init__(self, paths: list[Path], recursive: bool, namespace: str) -> None:
        self._namespace = namespace
        self._objects = {
            "standard input" if file == STANDARD_INPUT else str(file): _objects_of(file, file != path)
            for path in paths
            for file in _files_in(path, recursive)
        }

    def workloads(self, namespace: str) -> list[Workload]:
        """Names on standard error whatever has no part in the answer."""
        titles = {_title(*each) for objects in self._objects.values() for each in objects}
        found: list[Workload] = []
        for source, objects in self._objects.items():
            skipped: list[str] = []
            with located(source):
                for name, raw in objects:
                    found += _take_in(name, raw, self._namespace or namespace, titles, skipped)
            if skipped:
                warn(f"{source}: skipped {', '.join(skipped)}")
        if not found:
            raise InvalidInput("the files hold no Pod, and no workload of a known kind that has any replica")
        return found

    def add_objects(self, cluster: Cluster, namespace: str) -> None:
        """Those that come with the pods, such as their PodGroup or PriorityClass, join the cluster."""
        for source, objects in self._objects.items():
            with located(source):
                others = [each for each in objects if not workload_kind(*each)]
                load_objects(cluster, others, default_namespace=self._namespace or namespace)


def _files_in(path: Path, recursive: bool) -> Iterator[Path]:
    if path == STANDARD_INPUT or not path.is_dir():
        yield path
        return
    try:
        entries = sorted(each for each in path.iterdir() if not each.name.startswith("."))
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None
    for entry in entries:
        if entry.is_file() and entry.suffix.lower() in _SUFFIXES:
            yield entry
        elif entry.is_dir() and recursive and not entry.is_symlink():
            yield from _files_in(entry, recursive)
        elif entry.is_dir():
            warn(f"skipped the folder {entry}" + ("" if recursive else "; give -R to read it"))


def _objects_of(file: Path, is_from_a_folder: bool) -> list[tuple[str, Json]]:
    # With a chart from a registry, `helm template` first prints what it has pulled.
    documents = [each for each in read_documents(file, MAX_SNAPSHOT_MIB) if not field_of(each, "Pulled")]
    if is_from_a_folder and not any(field_of(each, "kind") or isinstance(each, list) for each in documents):
        warn(f"skipped {file}, which holds no Kubernetes object")
        return []
    with located(file):
        return list(objects_in(documents))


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
