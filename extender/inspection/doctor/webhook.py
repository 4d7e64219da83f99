"""Whether the webhook really sends a GPU pod to us. It fails open, so a broken one shows nowhere else."""

import base64

from extender.cluster.state import Cluster
from extender.inspection.doctor.certificates import why_untrusted
from extender.inspection.doctor.findings import Finding
from extender.inspection.release import Component
from extender.inspection.what_if.dry_run import dry_run
from extender.kube.api import Forbidden
from extender.kube.kinds import Kind
from extender.model.defaults import DEFAULT_PROFILE
from extender.model.gpu.shares import CARDS
from extender.model.parsing.documents import Json
from extender.model.pod.record import scheduler_of
from extender.model.selectors import label_selector, matches
from extender.model.well_known_labels import NAMESPACE_NAME
from extender.placement.diagnostics import listed

_CONFIGURATIONS = Kind(
    "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", "admissionregistration.k8s.io/v1", False
)
_NAMESPACES_TRIED = 3  # a quota or a policy may refuse the trial pod in one
# It passes the `restricted` Pod Security level, and a quota that demands requests and limits.
_TRIAL_POD: Json = {
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    "tolerations": [{"operator": "Exists"}],  # so that it suits a tainted nodePool
    "containers": [
        {
            "name": "trial",
            "image": "registry.k8s.io/pause:3.10",
            "resources": {"limits": {CARDS: "1", "cpu": "1", "memory": "1Gi"}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
    ],
}


async def check_webhook(extender: Component, cluster: Cluster) -> list[Finding]:
    configuration = await extender.client.read(_CONFIGURATIONS, f"{extender.name}.{extender.namespace}")
    (webhook, *_), scheduler = (
        configuration.get("webhooks") or [{}],
        extender.last("--webhook-scheduler", DEFAULT_PROFILE),
    )
    if why := await _why_not_trusted(extender, webhook):
        mend = "see the certificates in docs/webhook.md; with cert-manager, check its cainjector"
        return [Finding("fault", f"the API server cannot call the webhook: {why}", mend)]
    selector = label_selector(webhook.get("namespaceSelector", {}))
    namespaces = cluster.catalog.namespace_labels
    chosen = sorted(name for name, labels in namespaces.within().items() if matches(selector, labels))
    named = (each.values for each in selector if each.key == NAMESPACE_NAME and each.operator == "In")
    findings = []
    if namespaces.listed and (missing := sorted(set().union(*named) - namespaces.within().keys())):
        text = f"the webhook is set for namespaces that do not exist: {listed(missing)}"
        findings.append(Finding("warning", text, "check their spelling in webhook.namespaces"))
    if chosen:
        return [*findings, await _trial(extender, chosen, scheduler)]
    why = "no namespace is chosen" if namespaces.listed else namespaces.why_unlisted("namespaces")
    return findings or [Finding("warning", f"the webhook was not tried: {why}", "check webhook.namespaces")]


async def _trial(extender: Component, chosen: list[str], scheduler: str) -> Finding:
    for namespace in chosen[:_NAMESPACES_TRIED]:
        if not (answer := await dry_run(extender.client, namespace, {}, _TRIAL_POD)).pod:
            continue
        if (got := scheduler_of(answer.pod)) == scheduler:
            return Finding("ok", f"new GPU pods in {len(chosen)} namespace(s) are sent to {scheduler}")
        mend = f"check that the API server can reach the Service {extender.name}-webhook, and read its log"
        return Finding(
            "fault", f"the webhook does not work: a GPU pod in {namespace} would go to {got}", mend
        )
    text = f"the dry run of a GPU pod failed: {answer.refusal or answer.failure}"
    if answer.refusal:
        return Finding("unchecked", text, "apply a GPU pod of your own with --dry-run=server -o yaml")
    return Finding("unchecked", text, "use an account that may create pods in a chosen namespace")


async def _why_not_trusted(extender: Component, webhook: Json) -> str | None:
    if not (bundle := webhook.get("clientConfig", {}).get("caBundle")):
        return "its configuration has no caBundle"
    try:
        certificate = (await extender.files("tls")).get("tls.crt", b"")
    except Forbidden:  # the dry run still shows whether it works
        return None
    return why_untrusted(
        certificate, base64.b64decode(bundle), f"{extender.name}-webhook.{extender.namespace}.svc"
    )
