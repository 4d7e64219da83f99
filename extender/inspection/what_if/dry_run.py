"""Asks a live API server what it would make of a pod. It runs every admission step, and stores nothing."""

import re
from typing import NamedTuple

import orjson

from extender.kube.api import ApiError, Forbidden
from extender.kube.client import KubeClient, path_of
from extender.kube.kinds import PODS
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.workloads.templates import Template, Workload

_MADE_UP_NAME = re.compile(r'(pods|Pod) "dry-run-\w*" is (forbidden: )?')
# Not "Required value" or "Not found", as of an image or a volume, which a controller may add.
_WRONG_FIELD = re.compile(
    r"\.resources\.|: (Invalid|Unsupported|Duplicate) value|: Forbidden|cannot unmarshal"
)
_UNKNOWN_FIELDS = "strict decoding error: "


class DryRun(NamedTuple):
    pod: Json | None = None
    refusal: str | None = None  # which the real pod would meet too
    failure: str | None = None  # why there is no answer
    unknown_fields: str | None = None  # which kubectl would refuse, and the answer leaves out


async def dry_run(
    client: KubeClient, namespace: str, metadata: Json, spec: Json, strict: bool = True
) -> DryRun:
    # With no name, it cannot collide with a pod that runs.
    body = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"generateName": "dry-run-"},
        "spec": spec,
    }
    try:
        orjson.dumps(body)
    except TypeError as error:  # such as a YAML key that is a number
        return DryRun(failure=f"the pod cannot be written as JSON: {error}")
    try:
        query = f"dryRun=All&fieldValidation={'Strict' if strict else 'Ignore'}"
        created = await client.call("POST", f"{path_of(PODS, namespace)}?{query}", body)
    except ApiError as error:
        if strict and (unknown := str(error).partition(_UNKNOWN_FIELDS)[2]):
            return (await dry_run(client, namespace, metadata, spec, False))._replace(unknown_fields=unknown)
        cause = _MADE_UP_NAME.sub("", str(error))
        return DryRun(refusal=cause) if _is_a_verdict(error) else DryRun(failure=cause)
    return DryRun(conform(created, object_schema.POD, "Pod"))


async def dry_run_template(client: KubeClient, workload: Workload, template: Template) -> DryRun:
    ours = template.pod["metadata"]
    sent = {key: ours.get(key, {}) for key in ("labels", "annotations")}
    # The containers mount these, and only the controller would add them.
    claimed = [{"name": name, "emptyDir": {}} for name in workload.claim_templates]
    volumes = {"volumes": [*(template.written.get("volumes") or ()), *claimed]} if claimed else {}
    answer = await dry_run(client, workload.namespace, sent, template.written | volumes)
    if not answer.pod:
        return answer
    admitted = {key: answer.pod["metadata"].get(key, {}) for key in sent}
    return answer._replace(pod={"metadata": ours | admitted, "spec": answer.pod["spec"]})


def _is_a_verdict(error: ApiError) -> bool:
    """Not a right that the caller lacks, nor an object that may be created along with the pod."""
    message = str(error)
    if " denied " in message:  # by a webhook or a policy, which may choose any status
        return True
    if _WRONG_FIELD.search(message):
        return True
    is_about_the_pod = isinstance(error, Forbidden) and 'pods "' in message
    return is_about_the_pod and not message.endswith(("not found", "was found"))
