"""Whether the extender's ServiceAccount may do what its flags call for."""

import asyncio
from collections.abc import Callable, Iterator
from typing import NamedTuple

from extender.inspection.doctor.findings import Finding
from extender.kube.catalog_kinds import FOR_SCHEDULING, FOR_VERBS
from extender.kube.client import KubeClient

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_LEASES = "coordination.k8s.io"


class Right(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""
    optional: bool = False

    def __str__(self) -> str:
        resource = ".".join(filter(None, (self.resource, self.group)))
        return " ".join(
            filter(None, (self.verb, resource, self.name, self.namespace and f"in {self.namespace}"))
        )


def needed_rights(flag: Callable[[str], list[str]], namespace: str) -> Iterator[Right]:
    schedules = flag("--scheduler-name") or flag("--rescue-scheduler")
    for kind in FOR_SCHEDULING if schedules else FOR_VERBS:
        group = kind.group_version.rpartition("/")[0]
        yield from (Right(verb, kind.plural, group, optional=kind.optional) for verb in ("list", "watch"))
    yield from (
        Right("get", "nodes"),
        Right("get", "pods"),
        Right("patch", "pods"),
        Right("create", "pods/binding"),
    )
    if flag("--leader-elect"):
        lease = (flag("--lease-name") or ["kube-extender"])[-1]
        yield Right("create", "leases", _LEASES, namespace)
        yield from (Right(verb, "leases", _LEASES, namespace, lease) for verb in ("get", "update"))
    if flag("--shared-gpus"):
        yield Right("patch", "nodes")
    if flag("--preempt-shares"):
        yield Right("create", "pods/eviction")
    if schedules:
        yield from (
            Right("patch", "pods/status"),
            Right("create", "events"),
            Right("patch", "persistentvolumeclaims"),
        )
        if not flag("--no-preemption"):
            yield Right("delete", "pods")
    if flag("--rescue-scheduler") and (watched := flag("--rescue-lease")):
        where, _, lease = watched[-1].partition("/")
        yield Right("get", "leases", _LEASES, where, lease)


async def check_rights(
    client: KubeClient, namespace: str, account: str, rights: list[Right]
) -> list[Finding]:
    async def allowed(right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        attributes = {
            "verb": right.verb,
            "group": right.group,
            "namespace": right.namespace,
            "name": right.name,
        }
        spec = {
            "user": f"system:serviceaccount:{namespace}:{account}",
            "groups": [
                "system:serviceaccounts",
                f"system:serviceaccounts:{namespace}",
                "system:authenticated",
            ],
            "resourceAttributes": attributes | {"resource": resource, "subresource": subresource},
        }
        return bool((await client.call("POST", _REVIEWS, {"spec": spec}))["status"]["allowed"])

    answers = await asyncio.gather(*map(allowed, rights))
    denied = [right for right, answer in zip(rights, answers, strict=True) if not answer]
    who, mend = (
        f"{namespace}/{account}",
        "grant this to the ServiceAccount; the chart's RBAC templates are the model",
    )
    findings = []
    if essential := [str(right) for right in denied if not right.optional]:
        findings.append(Finding("fault", f"{who} may not {', '.join(essential)}", mend))
    if optional := [str(right) for right in denied if right.optional]:
        text = f"{who} may not {', '.join(optional)}, so pods whose hard rules need those wait"
        findings.append(Finding("warning", text, mend))
    return findings or [Finding("ok", f"{who} has the {len(rights)} rights that it needs")]
