"""A pod: why it went where it did, or why it waits."""

from extender.inspection.explaining import explain_pending
from extender.inspection.explanation import explain_placed
from extender.kube.api import NotFound
from extender.kube.kinds import PODS
from extender.model.jobs import short_name
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.pod.record import read_pod
from extender.ui.outlook import Outlook

_BEST = 3
_MAX_FELLOWS = 64


async def pod(outlook: Outlook, namespace: str, name: str) -> dict[str, object] | None:
    try:  # the cluster state keeps no annotations
        raw = conform(await outlook.api.read(PODS, name, namespace), object_schema.POD, "Pod")
    except NotFound:
        return None
    now = outlook.now()
    record = now.cluster.pods.get(str(PODS.key(raw["metadata"]))) or read_pod(raw)
    if not (record.uid in now.cluster.pods or (record.finished and record.node)):
        return None
    if record.node or record.terminating:
        found = explain_placed(now.engine, raw, _BEST)
    else:
        (found, *_) = explain_pending(
            now.engine, outlook.pending, [record], now.waiting, _BEST, with_gang=True
        )
    job = now.cluster.jobs[record.job]
    fellows = sorted((*job.placed, *job.unbound), key=lambda each: (len(each.name), each.name))
    return {
        "pod": record,
        "gpus": now.gpus_of(now.cluster.resolver.waiting(record) if not record.node else record),
        "team": now.team_of(record),
        "job": short_name(record.job[1]) if record.job else "",
        "fellows": fellows[:_MAX_FELLOWS],
        "more_fellows": max(len(fellows) - _MAX_FELLOWS, 0),
        "found": found,
    }
