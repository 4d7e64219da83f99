"""The jobs that wait, in order."""

from collections.abc import Mapping
from typing import NamedTuple

from extender.inspection.causes import Cause, cause_of
from extender.model.pod.record import Pod
from extender.placement.queueing.line import WaitingJob, name_of
from extender.placement.queueing.preview import statuses_of
from extender.placement.queueing.status import JobStatus
from extender.ui.outlook import Moment
from extender.ui.paging import page_of

_JOBS_PER_PAGE = 20  # each is explained afresh


class Waiting(NamedTuple):
    name: str
    job: WaitingJob
    pod: Pod
    team: str | None
    status: JobStatus | None  # of a gang or a large pod
    cause: Cause


def waiting(now: Moment, query: Mapping[str, str]) -> dict[str, object]:
    """Large jobs come first, in the order in which room is held for them. Pods without GPUs come last."""
    namespace = query.get("namespace", "")
    statuses = {job.owner: status for job, status in statuses_of(now.engine, now.waiting)}
    places = {owner: place for place, owner in enumerate(statuses)}
    line = [job for job in now.line if namespace in ("", job.first.pod.namespace)]
    line.sort(key=lambda job: (places.get(job.owner, len(places)), not job.gpus))
    page = page_of(line, query.get("page", ""), _JOBS_PER_PAGE)
    rows = [
        Waiting(
            name_of(now.cluster, job.owner),
            job,
            pod := job.first.pod,
            now.team_of(pod),
            statuses.get(job.owner),
            cause_of(now.engine, now.pending, job),
        )
        for job in page.items
    ]
    namespaces = sorted({job.first.pod.namespace for job in now.line})
    return {"rows": rows, "page": page, "chosen": namespace, "namespaces": namespaces}
