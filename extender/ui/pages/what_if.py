"""A pasted manifest: where it would go, or why not."""

from extender.inspection.explaining import explain_new
from extender.inspection.what_if.manifests import Manifests, objects_of
from extender.inspection.what_if.new_pods import dry_runs_of, new_pods
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import MIB, parse_documents
from extender.ui.outlook import Outlook

MAX_MANIFEST_MIB = 1
TOO_LARGE = f"it is larger than {MAX_MANIFEST_MIB} MiB; use `schedule -f`"
# The other pages wait while these are placed.
_MAX_PODS = 2000
_MAX_WORKLOADS = 50
_BEST = 3


async def what_if(outlook: Outlook, text: str, namespace: str) -> dict[str, object]:
    if len(text) > MAX_MANIFEST_MIB * MIB:
        raise InvalidInput(TOO_LARGE)
    warnings: list[str] = []
    objects = objects_of(parse_documents(text.replace("\ufeff", "")))
    manifests = Manifests({"The manifest": objects}, namespace, warnings.append)
    usual = outlook.client.namespace if outlook.client else "default"
    workloads = manifests.workloads(usual)
    if len(workloads) > _MAX_WORKLOADS or sum(each.replicas for each in workloads) > _MAX_PODS:
        raise InvalidInput(
            f"the limit here is {_MAX_WORKLOADS} workloads and {_MAX_PODS:,} pods; use `schedule -f`"
        )
    dry_runs = await dry_runs_of(outlook.client, workloads) if outlook.client else {}
    now = outlook.now()
    with manifests.lent_to(now.cluster, usual):
        made = list(new_pods(workloads, now.cluster, dry_runs, outlook.schedulers))
        return {"answers": explain_new(now.engine, made, _BEST), "warnings": warnings}
