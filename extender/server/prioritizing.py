"""The prioritize verb."""

import numpy as np

from extender.cluster.arrays import Ints, zeros
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json
from extender.placement.reasons import with_counts_of
from extender.placement.scoring.scores import TOP_LEVEL, levels
from extender.server.candidate_nodes import CandidateNodes
from extender.server.service import NAMES_NEED_A_CLUSTER, Service
from extender.server.wire import ExtenderArgs

# kube-scheduler gives 0 to a node that is left out, and decoding thousands of entries is its largest cost.
MAX_LISTED = 100


async def prioritize_nodes(service: Service, args: ExtenderArgs) -> list[Json]:
    engine, candidates = service.engine, CandidateNodes(args)
    cluster, pod_info = engine.cluster, service.read_pod(args.pod)
    scores = zeros(len(candidates.names))
    if engine.policy.enforcement == "active":
        if candidates.by_name and not service.has_cluster:
            raise InvalidInput(NAMES_NEED_A_CLUSTER)
        attempt = service.attempts.record(pod_info)
        # Other pods may have been planned since the filter call.
        if service.plan_ahead and (node := service.plan_ahead.fit_in(pod_info, candidates.names)):
            engine.expect(pod_info, node)
            return [{"Host": node, "Score": TOP_LEVEL}]
        with candidates.seen_by(cluster):
            ready = service.cache.synced or not candidates.by_name
            names = candidates.names
            ranking = engine.rank(pod_info, service.slots_of(names), names.__getitem__) if ready else None
        if ranking:
            # With no pods known, the same node would win every time, so kube-scheduler breaks ties.
            scores = levels(ranking.totals, single_winner=cluster.knows_pods)
            engine.expect(pod_info, ranking.why.node)
            attempt.why = with_counts_of(ranking.why, attempt.why)
    listed = _worth_listing(scores, cluster.knows_pods)
    ranked = [
        {"Host": candidates.names[position], "Score": score}
        for position, score in zip(listed.tolist(), scores[listed].tolist(), strict=True)
    ]
    return ranked + [{"Host": name, "Score": 0} for name in candidates.unreadable]


def _worth_listing(scores: Ints, has_winner: bool) -> Ints:
    if len(scores) <= MAX_LISTED:
        return np.arange(len(scores))
    listed = np.flatnonzero(scores)
    if has_winner and len(listed) > MAX_LISTED:
        return np.sort(listed[np.argpartition(scores[listed], -MAX_LISTED)[-MAX_LISTED:]])
    return listed
