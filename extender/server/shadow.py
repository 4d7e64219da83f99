"""`enforcement: shadow`: decide as usual, tell nobody but the log, and compare with the real choice."""

import logging

import numpy as np

from extender.actions.attempts import Attempt
from extender.kube.api import Binding
from extender.model.pod.rationale import rationale
from extender.placement.reasons import with_verdict
from extender.server.candidate_nodes import CandidateNodes
from extender.server.service import Service

log = logging.getLogger(__name__)


def observe_filter(service: Service, attempt: Attempt, candidates: CandidateNodes) -> None:
    engine, pod_info = service.engine, attempt.pod_info
    attempt.shadow_choice = None
    can_filter = not candidates.by_name or (service.has_cluster and service.cache.synced)
    if engine.policy.enforcement != "shadow" or not can_filter:
        return
    with candidates.seen_by(engine.cluster):
        slots = engine.cluster.nodes.slots_of(candidates.names)
        verdict = engine.filter(pod_info, slots)
        kept = np.flatnonzero(verdict.passing)
        ranking = engine.rank(pod_info, slots[kept], lambda row: candidates.names[kept[row]])
    attempt.shadow_choice = ranking.why.node if ranking else ""
    attempt.why = with_verdict(ranking.why.but(how="shadow") if ranking else rationale("", "shadow"), verdict)
    fields = {
        "pod": pod_info.pod.full_name,
        "would_choose": attempt.shadow_choice or None,
        "would_refuse": {refusal.reason: int(refused.sum()) for refusal, refused in verdict.refusals},
    }
    log.info("shadow decision", extra=fields)


def observe_bind(service: Service, target: Binding) -> None:
    engine, attempt = service.engine, service.attempts.get(target.uid)
    if attempt is None or attempt.shadow_choice is None:
        return
    ours, attempt.shadow_choice = attempt.shadow_choice or target.node, None
    if engine.refusal_on(attempt.pod_info, target.node):
        outcome = "refused"
    else:
        totals = engine.score(attempt.pod_info, engine.cluster.nodes.slots_of([target.node, ours]))
        outcome = "agreed" if totals is None or totals[0] >= totals[1] else "differed"
    service.metrics.shadow_decisions.labels(outcome).inc()
