"""Writes a pod's deletion cost, and marks it as ours."""

import contextlib

from extender.kube.api import Api, Conflict, NotFound
from extender.kube.kinds import PODS
from extender.model.pod.annotations import OWNS_DELETION_COST
from extender.model.pod.eviction_marks import DELETION_COST
from extender.model.pod.record import Pod


async def set_deletion_cost(api: Api, pod: Pod, cost: int) -> None:
    """Names the pod's version, so that a cost which someone has just set stays."""
    annotations = {DELETION_COST: str(cost), OWNS_DELETION_COST: str(cost)}
    changes = {"metadata": {"resourceVersion": pod.resource_version, "annotations": annotations}}
    with contextlib.suppress(NotFound, Conflict):
        await api.patch(PODS, pod.name, pod.namespace, changes)
