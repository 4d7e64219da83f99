"""The files of a what-if, as given with -f."""

from pathlib import Path

import typer

from extender.cli.terminal import printable
from extender.cluster.state import Cluster
from extender.kube.snapshot import MAX_SNAPSHOT_MIB, known_kind, load_objects, objects_in
from extender.model.errors import InvalidInput, located
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json, read_documents
from extender.model.parsing.object_schema import NAMED
from extender.model.pod.manifests import POD_MAKERS, has_claim_templates, pods_of, with_priority


def read_manifests(paths: list[Path], cluster: Cluster) -> list[Json]:
    """Objects that come with the pods, such as their PodGroup or PriorityClass, join the cluster."""
    pods: list[Json] = []
    for path in paths:
        documents = read_documents(path, MAX_SNAPSHOT_MIB)
        with located(path):
            made, skipped = _take_in(list(objects_in(documents)), cluster)
        pods += made
        if skipped:
            typer.echo(printable(f"warning: {path}: skipped {', '.join(skipped)}"), err=True)
    if not pods:
        raise InvalidInput(
            "the files hold no Pod, Deployment, StatefulSet, ReplicaSet, Job or CronJob with any replica"
        )
    return [with_priority(pod, cluster.catalog.priority_classes.within()) for pod in pods]


def _take_in(objects: list[tuple[str, Json]], cluster: Cluster) -> tuple[list[Json], list[str]]:
    """The pods that the objects make, and a name for whatever has no part in the answer."""
    load_objects(cluster, [each for each in objects if each[0] not in POD_MAKERS])
    pods, skipped = [], []
    for kind, raw in objects:
        if kind not in POD_MAKERS:
            if not known_kind(kind, raw):
                skipped.append(_title(kind, raw))
        elif made := list(pods_of(kind, raw)):
            pods += made
            if has_claim_templates(kind, raw):
                skipped.append(f"the volumeClaimTemplates of {_title(kind, raw)}")
        else:
            skipped.append(f"{_title(kind, raw)} (no replicas)")
    return pods, skipped


def _title(kind: str, raw: Json) -> str:
    name = conform(raw, NAMED, kind).get("metadata", {}).get("name")
    return f"{kind}/{name}" if name else kind
