"""Whether kube-scheduler runs and leads, and whether its calls reach a replica that leads."""

import asyncio
import math
import time
from urllib.parse import urlsplit

from extender.inspection.doctor.findings import Finding
from extender.inspection.doctor.scheduler_file.config import Config, ExtenderEntry
from extender.inspection.release import Component
from extender.kube.api import NotFound
from extender.kube.catalog_kinds import SERVICES
from extender.kube.client import KubeClient
from extender.kube.kinds import LEASES
from extender.model.parsing.documents import Json
from extender.model.parsing.times import timestamp

_RENEWAL_SECONDS = 2.5  # kube-scheduler renews every 2 s, and the extender more often


async def check_scheduler(client: KubeClient, config: Config | None, ours: Component | None) -> list[Finding]:
    """`ours` is the chart's kube-scheduler, if that is the one in question."""
    if ours and not any(map(_is_ready, await ours.pods())):
        return [
            Finding("fault", f"kube-scheduler is not running: no pod of {ours.name} is Ready", _see(ours))
        ]
    if not config:
        return [Finding("unchecked", "its Lease is not known", "mend its configuration first")]
    if not (lease := config.leader_election.lease):
        if ours and ours.raw["spec"].get("replicas", 1) > 1:
            text = "leader election is off, so its replicas race for every pod"
            return [Finding("fault", text, "turn leaderElect on, or run one replica")]
        if ours:
            return [Finding("ok", "kube-scheduler is running")]
        return [Finding("unchecked", "with no Lease, nothing shows whether it runs", "see `calls`")]
    if config.takes_the_stock_lease:
        text = "kube-scheduler is not leading, or else the cluster's own is not: the two share one Lease"
        return [Finding("fault", text, "give leaderElection a resourceName of its own")]
    if holder := await _live_holder(client, *lease):
        return [Finding("ok", f"kube-scheduler leads, as {holder}")]
    text = f"kube-scheduler is not leading: nobody renews the Lease {'/'.join(lease)}"
    return [Finding("fault", text, _see(ours) if ours else "start it, or read its log")]


async def check_service(extender: Component, entry: ExtenderEntry | None) -> list[Finding]:
    client, name = extender.client, extender.name
    spec = (await client.read(SERVICES, name, extender.namespace))["spec"]
    url, ports = urlsplit(entry.url_prefix if entry else ""), [each["port"] for each in spec.get("ports", ())]
    if (url.hostname or "").partition(".")[0] == name and (url.port or 443) not in ports:
        text = f"kube-scheduler dials port {url.port or 443}, which the Service {name} does not have"
        return [Finding("fault", text, "run `helm upgrade`, or mend urlPrefix")]
    selected = await extender.pods(spec["selector"]) if spec.get("selector") else []
    behind = [pod["metadata"]["name"] for pod in selected if _is_ready(pod)]
    fault = f"the Service {name} has no leader behind it"
    if not any(map(_is_ready, await extender.pods())):
        return [Finding("fault", f"{fault}: no pod of the extender is Ready", _see(extender))]
    lease = extender.last("--lease-name", "kube-extender")
    if not (holder := await _live_holder(client, extender.namespace, lease)):
        return [Finding("fault", f"{fault}: nobody renews the Lease {lease}", _see(extender))]
    leader = holder.rpartition("_")[0]
    if leader not in behind:
        mend = "the leader labels its own pod: check its log, and the Service's selector with `helm upgrade`"
        return [Finding("fault", f"{fault}: {leader} leads, but is not selected or not Ready", mend)]
    if len(behind) > 1:
        text = f"the Service {name} also selects standbys, which refuse every call"
        return [Finding("fault", text, "run `helm upgrade` to restore its selector")]
    return [Finding("ok", f"the Service {name} leads to {leader}")]


async def _live_holder(client: KubeClient, namespace: str, name: str) -> str | None:
    try:
        spec = (await client.read(LEASES, name, namespace)).get("spec", {})
        if not spec.get("holderIdentity"):
            return None
        expiry = timestamp(spec.get("renewTime", "")) + spec.get("leaseDurationSeconds", 0)
        if time.time() > expiry or math.isinf(expiry):
            await asyncio.sleep(_RENEWAL_SECONDS)  # our clock may be ahead of the holder's
            earlier, spec = spec, (await client.read(LEASES, name, namespace)).get("spec", {})
            if spec == earlier:
                return None
    except NotFound:
        return None
    return spec.get("holderIdentity") or None


def _is_ready(pod: Json) -> bool:
    conditions = pod.get("status", {}).get("conditions", ())
    is_ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return is_ready and "deletionTimestamp" not in pod["metadata"]


def _see(component: Component) -> str:
    where = f"-n {component.namespace} deployment/{component.name}"
    return f"see `kubectl describe {where}` and `kubectl logs {where}`"
