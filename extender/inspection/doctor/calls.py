"""Whether kube-scheduler has ever called, and what the extender cannot read, from the ops port's metrics."""

import http.client
import urllib.request
from datetime import UTC, datetime
from typing import Literal

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from extender.inspection.doctor.findings import Finding, Unchecked
from extender.inspection.release import Component
from extender.kube.api import ApiError
from extender.kube.client import path_of
from extender.kube.kinds import PODS
from extender.model.parsing.documents import MIB

_LAST_CALL = "kube_extender_last_request_timestamp_seconds"
_LEADER = "kube_extender_leader"
_TROUBLES: dict[str, tuple[Literal["fault", "warning"], str]] = {
    "kube_extender_cache_stale": ("fault", "the extender's view of the cluster is stale"),
    "kube_extender_cache_kind_stale": (
        "fault",
        "the extender cannot watch {}, so the pods that need them wait",
    ),
    "kube_extender_reload_failed": ("fault", "the extender has refused a new policy or certificate"),
    "kube_extender_cache_set_aside_objects": ("warning", "the extender has set aside some {}"),
}
_SECONDS = 5  # a healthy ops port answers in milliseconds
_BY_HAND = "forward the leader's ops port with `kubectl port-forward`, and give --ops-url"


def check_url(url: str) -> list[Finding]:
    address = url.rstrip("/").removesuffix("/metrics") + "/metrics"
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            address, timeout=_SECONDS
        ) as reply:
            page = reply.read(16 * MIB).decode(errors="replace")
    except (OSError, ValueError, http.client.HTTPException) as error:
        return [
            Finding(
                "fault", f"{address} does not answer: {error}", "check the URL, and that the extender runs"
            )
        ]
    return _findings([page])


async def check_replicas(extender: Component) -> list[Finding]:
    running = (pod for pod in await extender.pods() if pod.get("status", {}).get("phase") == "Running")
    if not (names := [pod["metadata"]["name"] for pod in running]):
        mend = f"see `kubectl describe -n {extender.namespace} deployment/{extender.name}`"
        return [Finding("fault", "no call can arrive: no pod of the extender is running", mend)]
    pages, errors, port = [], [], extender.last("--ops-port", "8080")
    for name in names:
        try:
            path = f"{path_of(PODS, extender.namespace, name)}:{port}/proxy/metrics"
            pages.append(await extender.client.read_text(path, _SECONDS))
        except ApiError as error:
            errors.append(error)
    if not pages:
        raise Unchecked(f"cannot reach the pods through the API server: {errors[0]}", _BY_HAND)
    return _findings(pages)


def _findings(pages: list[str]) -> list[Finding]:
    samples = list(map(_samples, pages))
    findings = [_last_call([{each.name: each.value for each in page} for page in samples])]
    for metric, (status, text) in _TROUBLES.items():
        raised = (each for page in samples for each in page if each.name == metric and each.value)
        if kinds := sorted({each.labels.get("kind", "") for each in raised}):
            findings.append(
                Finding(status, text.format(", ".join(kinds)), "the extender's log gives the cause")
            )
    return findings


def _last_call(pages: list[dict[str, float]]) -> Finding:
    replicas = [each for each in pages if _LAST_CALL in each]
    if not replicas:
        return Finding("unchecked", "what answered is not the extender's ops port", _BY_HAND)
    if last := max(each[_LAST_CALL] for each in replicas):
        return Finding(
            "ok", f"the last call arrived at {datetime.fromtimestamp(last, UTC):%Y-%m-%d %H:%M:%S} UTC"
        )
    if not any(each.get(_LEADER) for each in replicas):
        return Finding("unchecked", "only a standby answered, and calls go to the leader", _BY_HAND)
    mend = (
        "create a pod with the profile's schedulerName; if nothing arrives, check kube-scheduler's --config, "
        "its log and any NetworkPolicy"
    )
    return Finding("fault", "no call has arrived from kube-scheduler since the extender started", mend)


def _samples(page: str) -> list[Sample]:
    try:
        return [each for family in text_string_to_metric_families(page) for each in family.samples]
    except (ValueError, IndexError):
        return []
