"""The pod templates of a workload, with what its controller adds to each."""

from collections.abc import Iterator
from typing import NamedTuple

from extender.model.errors import InvalidInput, excerpt
from extender.model.jobs import GANG_SIZE, read_job
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import list_of, text
from extender.model.parsing.documents import Json
from extender.model.parsing.objects import Part
from extender.model.workloads.kinds import POD, Role, WorkloadKind

_BARE = Role("", pod_name="{name}")


class Template(NamedTuple):
    pod: Json  # the fields that we read, with the labels that all of its pods share
    written: Json  # its whole spec, as it stands in the manifest
    role: Role
    role_name: str
    replicas: int  # in each group


class Workload(NamedTuple):
    kind: WorkloadKind
    name: str
    namespace: str
    templates: list[Template]
    groups: int = 1
    claim_templates: tuple[str, ...] = ()  # the names of a StatefulSet's. Its pods get no volumes for them
    unstated_size: int = 0  # of a gang that the extender would not know for one

    @property
    def title(self) -> str:
        return f"{self.kind.name.lower()}/{self.name}"

    @property
    def replicas(self) -> int:
        return self.groups * sum(each.replicas for each in self.templates)


def read_workload(kind: WorkloadKind, sent: Json, default_namespace: str = "default") -> Workload:
    root = Part(sent, kind.name.lower())
    workload = _named(kind, root, default_namespace)
    if kind is POD:
        return workload._replace(templates=[_template(workload, root, _BARE, "", 1)])
    claims = root.read("spec.volumeClaimTemplates", list_of(object_schema.NAMED), ())
    workload = workload._replace(
        templates=list(_templates(workload, root)),
        groups=kind.groups(root.at("spec")),
        claim_templates=tuple(each.get("metadata", {}).get("name", "") for each in claims),
    )
    return _as_a_gang(workload, kind.minimum(root.at("spec"))) if kind.is_gang else workload


def stated_templates(kind: WorkloadKind, sent: Json) -> Iterator[Template]:
    """One at a time, and with no size but what they state themselves."""
    root = Part(sent, kind.name.lower())
    return _templates(_named(kind, root, "default"), root)


def _named(kind: WorkloadKind, root: Part, default_namespace: str) -> Workload:
    metadata = root.read("metadata", object_schema.METADATA, {})
    name = metadata.get("name") or root.read("metadata.generateName", text, "").rstrip("-") or root.path
    return Workload(kind, name, metadata.get("namespace") or default_namespace, [])


def _templates(workload: Workload, root: Part) -> Iterator[Template]:
    for role in workload.kind.roles:
        parts = list(root.each(role.at))
        # A RayJob may use a cluster that exists already, and any gang may leave a role out.
        for part in parts or ([] if workload.kind.is_gang else [root.at(role.at)]):
            template = next((each for path in role.templates for each in part.each(path)), None)
            if template is None:
                path = f"{part.path}.{role.templates[-1]}".partition(".")[2]
                raise InvalidInput(f"{root.path} {excerpt(workload.name)} has no {path}")
            name = part.read(role.name_at, text, "") if role.name_at else part.key.lower()
            made = _template(workload, template, role, name, role.replicas(part))
            yield (
                _with_scheduler(made, root.read(at, text, "")) if (at := workload.kind.scheduler_at) else made
            )


def _with_scheduler(template: Template, name: str) -> Template:
    default = {"schedulerName": name} if name else {}
    pod = template.pod | {"spec": default | template.pod["spec"]}
    return template._replace(pod=pod, written=default | template.written)


def _template(workload: Workload, part: Part, role: Role, role_name: str, count: int) -> Template:
    kind = workload.kind
    metadata = part.read("metadata", object_schema.METADATA, {})
    spec = part.read("spec", object_schema.POD_SPEC, {})
    metadata = metadata | {"namespace": workload.namespace}
    if kind is not POD:
        metadata["labels"] = metadata.get("labels", {}) | dict.fromkeys(kind.job_labels, workload.name)
        owner = {"kind": kind.owner or kind.name, "name": workload.name, "controller": True}
        metadata["ownerReferences"] = [owner]
    return Template({"metadata": metadata, "spec": spec}, part.at("spec").value or {}, role, role_name, count)


def _as_a_gang(workload: Workload, minimum: int) -> Workload:
    """Templates that name a gang of their own are left as they are."""
    jobs = (read_job(each.pod["metadata"], each.pod["spec"]) for each in workload.templates)
    size, key = minimum or sum(each.replicas for each in workload.templates), workload.kind.size_key
    if size < 2 or any(job and job.gang for job in jobs):
        return workload
    for each in workload.templates:
        metadata = each.pod["metadata"]
        metadata["annotations"] = metadata.get("annotations", {}) | {key or GANG_SIZE: str(size)}
    return workload._replace(unstated_size=0 if key else size)
