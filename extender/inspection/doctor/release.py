"""The chart's objects in a live cluster."""

import base64
from dataclasses import dataclass
from itertools import pairwise

from extender.inspection.doctor.findings import Unchecked
from extender.kube.api import ApiError
from extender.kube.client import KubeClient
from extender.kube.kinds import PODS, Kind
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json

_DEPLOYMENTS = Kind("Deployment", "deployments", "apps/v1")
_CONFIG_MAPS = Kind("ConfigMap", "configmaps")
_SECRETS = Kind("Secret", "secrets")
_COMPONENT = "app.kubernetes.io/component"
_INSTANCE = "app.kubernetes.io/instance"


@dataclass
class Release:
    client: KubeClient
    extender: Json  # its Deployment
    scheduler: Json | None
    others: list[str]  # the other releases that were seen, as NAMESPACE/NAME

    @property
    def name(self) -> str:
        return str(self.extender["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.extender["metadata"]["namespace"])

    @property
    def pod_spec(self) -> Json:
        return _pod_spec(self.extender)

    def flag(self, name: str) -> list[str]:
        """Each value that `serve` is given for it; a switch has the empty one."""
        container = self.pod_spec["containers"][0]
        words = [*container.get("args", ()), "--"]
        values = []
        for word, following in pairwise(words):
            flag, equals, value = word.partition("=")
            if flag == name:
                values.append(value if equals or following.startswith("--") else following)
        variable = "KUBE_EXTENDER_" + name.removeprefix("--").replace("-", "_").upper()
        exported = [each.get("value", "") for each in container.get("env", ()) if each["name"] == variable]
        return values or [value for value in exported if value.lower() not in ("", "0", "false")]

    async def files(self, deployment: Json, volume: str) -> dict[str, bytes]:
        """What the Secret or ConfigMap behind a volume holds. Raises NotFound if that is missing."""
        source: Json = next((v for v in _pod_spec(deployment).get("volumes", ()) if v["name"] == volume), {})
        if secret := source.get("secret"):
            data = (await self.client.read(_SECRETS, secret["secretName"], self.namespace)).get("data", {})
            return {name: base64.b64decode(value) for name, value in data.items()}
        if config_map := source.get("configMap"):
            data = (await self.client.read(_CONFIG_MAPS, config_map["name"], self.namespace)).get("data", {})
            return {name: value.encode() for name, value in data.items()}
        raise Unchecked(
            f"{deployment['metadata']['name']} has no volume named {volume}", "give the files by flag"
        )

    async def running_pods(self) -> list[str]:
        labels = self.extender["spec"]["selector"].get("matchLabels", {})
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        pages = self.client.pages(
            PODS, self.namespace, labelSelector=selector, fieldSelector="status.phase=Running"
        )
        return [pod["metadata"]["name"] async for page in pages for pod in page["items"]]


async def find_release(client: KubeClient, namespace: str, name: str) -> Release:
    pages = client.pages(_DEPLOYMENTS, namespace, labelSelector=f"{_COMPONENT} in (extender,scheduler)")
    try:
        deployments = [each async for page in pages for each in page["items"]]
    except ApiError as error:
        raise Unchecked(
            f"cannot look for the chart: {error}", "give --namespace, or use an admin's kubeconfig"
        ) from None
    by_role = {
        (each["metadata"]["namespace"], labels.get(_INSTANCE, ""), labels[_COMPONENT]): each
        for each in deployments
        for labels in [each["metadata"]["labels"]]
    }
    serving = [
        key[:2]
        for key, each in by_role.items()
        if key[2] == "extender" and "serve" in _pod_spec(each)["containers"][0].get("args", ())
    ]
    found = [each for each in serving if name in ("", each[1])]
    if not found:
        raise Unchecked("no release of the chart was found", "check --namespace and --release")
    if len(found) > 1:
        choices = "; ".join(f"--namespace {where} --release {which}" for where, which in found)
        raise InvalidInput(f"there are several releases; choose one: {choices}")
    others = ["/".join(each) for each in serving if each != found[0]]
    return Release(client, by_role[*found[0], "extender"], by_role.get((*found[0], "scheduler")), others)


def _pod_spec(deployment: Json) -> Json:
    spec: Json = deployment["spec"]["template"]["spec"]
    return spec
