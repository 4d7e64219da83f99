"""The chart's objects in a live cluster."""

import base64
from dataclasses import dataclass
from itertools import pairwise

from extender.cluster.nodes import NodeTable
from extender.kube.api import NotFound
from extender.kube.client import KubeClient
from extender.kube.kinds import PODS, Kind
from extender.model.defaults import DEFAULT_PROFILE
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json, decode_text, parse_documents
from extender.model.policy import Policy, policy_in

_DEPLOYMENTS = Kind("Deployment", "deployments", "apps/v1")
_CRON_JOBS = Kind("CronJob", "cronjobs", "batch/v1")
_CONFIG_MAPS = Kind("ConfigMap", "configmaps")
_SECRETS = Kind("Secret", "secrets")
_COMPONENT = "app.kubernetes.io/component"
_INSTANCE = "app.kubernetes.io/instance"


@dataclass
class Component:
    """One Deployment or CronJob of the chart."""

    client: KubeClient
    raw: Json

    @property
    def name(self) -> str:
        return str(self.raw["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.raw["metadata"]["namespace"])

    @property
    def pod_spec(self) -> Json:
        spec: Json = self.raw["spec"].get("jobTemplate", self.raw)["spec"]["template"]["spec"]
        return spec

    @property
    def container(self) -> Json:
        container: Json = self.pod_spec["containers"][0]
        return container

    @property
    def account(self) -> str:
        return str(self.pod_spec.get("serviceAccountName", "default"))

    def flag(self, name: str) -> list[str]:
        """Each value that its command is given for it; a switch has the empty one."""
        values = []
        for word, following in pairwise([*self.container.get("args", ()), "--"]):
            flag, equals, value = word.partition("=")
            if flag == name:
                values.append(value if equals or following.startswith("--") else following)
        variable = "KUBE_EXTENDER_" + name.removeprefix("--").replace("-", "_").upper()
        exported = [
            each.get("value", "") for each in self.container.get("env", ()) if each["name"] == variable
        ]
        return values or [value for value in exported if value.lower() not in ("", "0", "false")]

    def last(self, name: str, default: str = "") -> str:
        """The value that counts, of a flag that is not repeatable."""
        return (self.flag(name) or [default])[-1]

    async def files(self, volume: str) -> dict[str, bytes]:
        """What the Secret or ConfigMap behind a volume holds. Raises NotFound if that is missing."""
        source: Json = next((v for v in self.pod_spec.get("volumes", ()) if v["name"] == volume), {})
        if secret := source.get("secret"):
            data = (await self.client.read(_SECRETS, secret["secretName"], self.namespace)).get("data", {})
            return {name: base64.b64decode(value) for name, value in data.items()}
        if config_map := source.get("configMap"):
            data = (await self.client.read(_CONFIG_MAPS, config_map["name"], self.namespace)).get("data", {})
            return {name: value.encode() for name, value in data.items()}
        raise NotFound(f"{self.name} has no volume named {volume}")

    async def pods(self, labels: Json | None = None) -> list[Json]:
        """Its own, or those of its namespace that have these labels."""
        labels = labels or self.raw["spec"]["selector"].get("matchLabels", {})
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        pages = self.client.pages(PODS, self.namespace, labelSelector=selector)
        return [pod async for page in pages for pod in page["items"]]


@dataclass
class Release:
    instance: str
    extender: Component
    scheduler: Component | None
    others: list[str]  # the other releases that were seen, as NAMESPACE/NAME

    def __str__(self) -> str:
        return f"{self.extender.namespace}/{self.instance}"

    @property
    def behind_schedulers(self) -> list[str]:
        """A variable holds several names, with spaces between them."""
        return " ".join(self.extender.flag("--behind-scheduler")).split() or [DEFAULT_PROFILE]

    @property
    def schedulers(self) -> list[str]:
        """Every schedulerName whose pods it places."""
        return [*self.behind_schedulers, *self.extender.flag("--scheduler-name")]

    async def policy(self) -> Policy:
        text = decode_text((await self.extender.files("policy")).get("policy.yaml", b""))
        return policy_in(parse_documents(text, as_typed=True))

    async def rebalancer(self) -> Component | None:
        client, selector = self.extender.client, f"{_COMPONENT}=rebalancer,{_INSTANCE}={self.instance}"
        for kind in (_DEPLOYMENTS, _CRON_JOBS):
            async for page in client.pages(kind, self.extender.namespace, labelSelector=selector):
                if page["items"]:
                    return Component(client, page["items"][0])
        return None


class SeveralReleases(InvalidInput):
    pass


async def find_release(client: KubeClient, namespace: str = "", name: str = "") -> Release | None:
    """`name` may be NAMESPACE/NAME. With a name, a release that is not there is an error."""
    if "/" in name:
        namespace, _, name = name.partition("/")
    pages = client.pages(_DEPLOYMENTS, namespace, labelSelector=f"{_COMPONENT} in (extender,scheduler)")
    by_role = {
        (each["metadata"]["namespace"], labels.get(_INSTANCE, ""), labels[_COMPONENT]): Component(
            client, each
        )
        async for page in pages
        for each in page["items"]
        for labels in [each["metadata"]["labels"]]
    }
    serving = [
        key[:2]
        for key, each in by_role.items()
        if key[2] == "extender" and "serve" in each.container.get("args", ())
    ]
    found = [each for each in serving if name in ("", each[1])]
    if name and not found:
        hint = "".join(f"; there is {where}/{which}" for where, which in serving)
        raise InvalidInput(f"no release of the chart was found; check --namespace and --release{hint}")
    if len(found) > 1:
        choices = "; ".join(f"--release {where}/{which}" for where, which in found)
        raise SeveralReleases(f"there are several releases; choose one: {choices}")
    if not found:
        return None
    others = ["/".join(each) for each in serving if each != found[0]]
    return Release(found[0][1], by_role[*found[0], "extender"], by_role.get((*found[0], "scheduler")), others)


def why_pool_is_empty(nodes: NodeTable) -> str | None:
    if nodes.pool and not len(nodes.all_slots()):
        return f"the release's nodePool matches none of the {sum(1 for _ in nodes):,} nodes"
    return None
