"""Whether each ServiceAccount may do what its program's flags and policy call for."""

import asyncio
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from extender.inspection.doctor.findings import Finding
from extender.kube.catalog_kinds import (
    CLAIMS,
    FOR_DEVICES,
    FOR_REBALANCING,
    FOR_SCHEDULING,
    FOR_VERBS,
    STORAGE_CLASSES,
    TAINT_RULES,
    VOLUMES,
)
from extender.kube.client import KubeClient
from extender.kube.kinds import NODES, PODS
from extender.kube.scale import SCALABLE
from extender.model.policy import Policy

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_LEASES = "coordination.k8s.io"
_KIND_LOST = "pods whose hard rules need those wait"
_VOLUMES_LOST = "room may be held on nodes that a job's volumes cannot reach"
_DEVICES_LOST = "GPUs that DRA hands out are not packed, shown or held"
_HELD_ROOM_LOST = "held room is lost on a restart, and `top` and `explain` cannot see it"
_EVENTS_LOST = "no Event says why a job waits"
_MOVES_LOST = "it cannot tell where the pods that need those would go"
_SCALE_LOST = "a workload that is scaled down during a move counts as a failed move"


class Right(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""
    loss: str = ""  # without it, if the extender can work on

    def __str__(self) -> str:
        resource = ".".join(filter(None, (self.resource, self.group)))
        return " ".join(
            filter(None, (self.verb, resource, self.name, self.namespace and f"in {self.namespace}"))
        )


def needed_rights(flag: Callable[[str], list[str]], policy: Policy, namespace: str) -> list[Right]:
    """Each once. One that any feature cannot do without is essential."""
    rights = dict.fromkeys([*_for_placing(flag, namespace), *_for_waiting_pods(flag, policy)])
    return [right for right in rights if not (right.loss and right._replace(loss="") in rights)]


def rebalancer_rights(flag: Callable[[str], list[str]], namespace: str) -> list[Right]:
    """Not those on metrics, which only some policies use."""
    rights = [
        Right(verb, kind.plural, kind.api_group, loss=_MOVES_LOST if kind.optional else "")
        for kind in FOR_REBALANCING
        for verb in ("list", "watch")
    ]
    if flag("--apply"):
        rights += [Right("create", "pods/eviction"), Right("get", "nodes"), Right("patch", "nodes")]
        rights.append(Right("create", "events"))
        rights += [
            Right("get", f"{k.plural}/scale", k.api_group, loss=_SCALE_LOST) for k in SCALABLE.values()
        ]
    if flag("--apply") and flag("--interval"):
        rights += _to_hold(namespace, (flag("--lease-name") or ["kube-extender-rebalancer"])[-1])
    if flag("--deletion-costs"):
        rights.append(Right("patch", "pods"))
    return list(dict.fromkeys(rights))


def scheduler_rights(lease: tuple[str, str] | None) -> list[Right]:
    """A few from each of the two roles that Kubernetes keeps for kube-scheduler."""
    watched = (NODES, PODS, CLAIMS, VOLUMES, STORAGE_CLASSES)
    return [
        *(Right(verb, kind.plural, kind.api_group) for kind in watched for verb in ("list", "watch")),
        Right("create", "pods/binding"),
        Right("patch", "pods/status"),
        Right("delete", "pods"),
        Right("update", "persistentvolumeclaims"),
        *(_to_hold(*lease) if lease else ()),
    ]


def _to_hold(namespace: str, lease: str) -> list[Right]:
    named = (Right(verb, "leases", _LEASES, namespace, lease) for verb in ("get", "update"))
    return [Right("create", "leases", _LEASES, namespace), *named]


def _for_waiting_pods(flag: Callable[[str], list[str]], policy: Policy) -> Iterator[Right]:
    evicts = flag("--evict-for") or flag("--preempt-shares")
    holds_room = math.isfinite(policy.queueing.hold_after)
    if evicts:  # whoever evicts reserves the room first, on the node, and tells the victim why
        yield from (Right("create", "pods/eviction"), Right("patch", "nodes"), Right("create", "events"))
    if flag("--plan-ahead"):
        yield Right("patch", "pods/status")
    if policy.teams:
        yield Right(
            "patch", "pods/status", loss="a pod that may no longer preempt stays nominated, and blocks room"
        )
    if any(team.namespace_selector for team in policy.teams):
        yield from (Right(verb, "namespaces") for verb in ("list", "watch"))
    if holds_room:
        yield Right("patch", "nodes", loss=_HELD_ROOM_LOST)
    if holds_room or policy.gangs.enabled:
        yield Right("create", "events", loss=_EVENTS_LOST)


def _for_placing(flag: Callable[[str], list[str]], namespace: str) -> Iterator[Right]:
    schedules = flag("--scheduler-name") or flag("--rescue-scheduler")
    for kind in FOR_SCHEDULING if schedules else FOR_VERBS:
        loss = _KIND_LOST if kind.optional else ""
        if kind in (CLAIMS, VOLUMES) and not schedules:
            loss = _VOLUMES_LOST
        if kind in TAINT_RULES:
            loss = "devices that a DeviceTaintRule taints count as usable"
        if kind in FOR_DEVICES:
            loss = "" if "claims" in flag("--evict-for") else _DEVICES_LOST
        yield from (Right(verb, kind.plural, kind.api_group, loss=loss) for verb in ("list", "watch"))
    yield from (
        Right("get", "nodes"),
        Right("get", "pods"),
        Right("patch", "pods"),
        Right("create", "pods/binding"),
    )
    if flag("--leader-elect"):
        yield from _to_hold(namespace, (flag("--lease-name") or ["kube-extender"])[-1])
    if flag("--shared-gpus"):
        yield Right("patch", "nodes")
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
    for loss in sorted({right.loss for right in denied}):
        text = f"{who} may not {', '.join(str(right) for right in denied if right.loss == loss)}"
        findings.append(
            Finding("warning", f"{text}, so {loss}", mend) if loss else Finding("fault", text, mend)
        )
    return findings or [Finding("ok", f"{who} has the {len(rights)} rights that it needs")]
