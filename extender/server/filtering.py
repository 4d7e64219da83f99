"""The filter verb."""

import numpy as np

from extender.actions.attempts import Attempt
from extender.actions.jobs.job_service import JobService
from extender.actions.preemption.preemptor import waiting_for_victims
from extender.cluster.arrays import Ints, Slots
from extender.kube.cache import NOT_SYNCED
from extender.model.parsing.documents import Json
from extender.model.pod.rationale import Rationale, rationale
from extender.placement.preemption.victim_policy import VictimPolicy
from extender.placement.reasons import with_verdict
from extender.placement.rules import Verdict
from extender.server import shadow
from extender.server.candidate_nodes import CandidateNodes
from extender.server.service import NAMES_NEED_A_CLUSTER, Service
from extender.server.wire import ExtenderArgs

# A reason is repeated for each of thousands of nodes, and can quote the pod's own text.
_MAX_REASON_LENGTH = 1024


async def filter_nodes(service: Service, args: ExtenderArgs) -> Json:
    engine, candidates = service.engine.for_verbs, CandidateNodes(args)
    attempt = service.attempts.record(service.read_pod(args.pod))
    attempt.why = None
    if engine.switched_off:
        shadow.observe_filter(service, attempt, candidates)
    if not engine.concerns(attempt.pod_info):
        return _reply(candidates.reply_with(None))
    if candidates.by_name and not service.has_cluster:
        return _reply(error=NAMES_NEED_A_CLUSTER)
    if candidates.by_name and not service.cache.synced:
        return _reply(error=NOT_SYNCED)
    nodes = engine.cluster.nodes
    if service.jobs and not engine.switched_off:
        await service.jobs.catch_up(attempt.pod_info)
    if service.plan_ahead and (node := service.plan_ahead.asked(attempt.pod_info, candidates.names)):
        engine.expect(attempt.pod_info, node)
        return _reply(candidates.reply_with([candidates.names.index(node)]))
    if (
        service.jobs
        and not engine.switched_off
        and (reply := await _for_a_gang(service, service.jobs, attempt, candidates))
    ):
        return reply
    with candidates.seen_by(engine.cluster):
        slots = service.slots_of(candidates.names)
        reply = _filter(service, attempt, candidates, slots) if nodes.present[slots].all() else None
    if reply is None:
        await service.cache.read_through(name for name in candidates.names if not nodes.get(name))
        reply = _filter(service, attempt, candidates, service.slots_of(candidates.names))
    wants_a_card = attempt.pod_info.share_request and not (engine.switched_off or _offers_a_node(reply))
    if service.share_preemptor and wants_a_card and not await service.reclaims_for(attempt.pod_info):
        await service.share_preemptor.consider(attempt.pod_info, nodes.slots_of(list(reply["FailedNodes"])))
    return reply


async def _for_a_gang(
    service: Service, jobs: JobService, attempt: Attempt, candidates: CandidateNodes
) -> Json | None:
    """None for a pod that is placed by itself."""
    pod_info, names = attempt.pod_info, candidates.names
    if not jobs.gangs.planner.governs(pod_info):
        return None
    if not service.cache.synced:
        return _reply(error=NOT_SYNCED)
    if not (answer := await jobs.gangs.filter(pod_info, names, service.slots_of(names))):
        return None
    attempt.why = answer.why
    reply = _reply(candidates.reply_with([names.index(answer.node)] if answer.node else []))
    if not answer.node:
        reply["FailedAndUnresolvableNodes"] = dict.fromkeys(names, answer.reason[:_MAX_REASON_LENGTH])
    return reply


def _offers_a_node(reply: Json) -> bool:
    return bool(reply["NodeNames"] or (reply["Nodes"] and reply["Nodes"]["items"]))


def _filter(service: Service, attempt: Attempt, candidates: CandidateNodes, slots: Slots) -> Json:
    engine, pod_info = service.engine.for_verbs, attempt.pod_info
    engine.cluster.expire_expected()  # they count against their team's cap
    verdict = engine.filter(pod_info, slots)
    kept = np.flatnonzero(verdict.passing)
    if not len(kept):
        engine.cluster.drop_expected(pod_info.pod.uid)
        if node := _node_awaiting_victims(service, attempt, candidates, verdict):
            # A refusal would make kube-scheduler preempt again; an Error only makes it retry.
            return _reply(error=waiting_for_victims(node).message)
    if len(kept) and not engine.switched_off:
        kept, attempt.why = _narrowed(service, attempt, candidates, slots, verdict)
    if len(kept) == 1:  # prioritize will not be called
        engine.expect(pod_info, candidates.names[kept[0]])
    if service.nudger is not None:
        service.nudger.track(pod_info, refused=not len(kept))
    everything = len(kept) == len(slots) and candidates.by_name
    reply = _reply(candidates.reply_with(None if everything else kept.tolist()))
    reply["FailedAndUnresolvableNodes"].update(candidates.unreadable)
    for refusal, refused in verdict.refusals:
        names = [candidates.names[position] for position in np.flatnonzero(refused).tolist()]
        failures = reply["FailedNodes" if refusal.resolvable else "FailedAndUnresolvableNodes"]
        failures.update(dict.fromkeys(names, refusal.reason[:_MAX_REASON_LENGTH]))
    return reply


def _narrowed(
    service: Service, attempt: Attempt, candidates: CandidateNodes, slots: Slots, verdict: Verdict
) -> tuple[Ints, Rationale]:
    """The rows to offer, which under `decide` is the winner's alone, and what is known so far of why."""
    engine, names, kept = service.engine, candidates.names, np.flatnonzero(verdict.passing)
    if names == [attempt.pod_info.nominated_node]:  # kube-scheduler tries that node before all others
        return kept, rationale(names[0], "reserved")
    why = rationale(names[kept[0]], "only") if len(kept) == 1 else rationale("", "kube-scheduler")
    decides = len(kept) > 1 and service.decides and candidates.by_name
    if decides and (ranking := engine.rank(attempt.pod_info, slots[kept], lambda row: names[kept[row]])):
        kept, why = kept[[ranking.totals.argmax()]], ranking.why
    return kept, with_verdict(why, verdict, len(engine.cluster.nodes.all_slots()) - len(slots))


def _node_awaiting_victims(
    service: Service, attempt: Attempt, candidates: CandidateNodes, verdict: Verdict
) -> str | None:
    """The nominated node, if we refuse it only because of victims that we still show."""
    engine, cluster, pod = service.engine.for_verbs, service.engine.cluster, attempt.pod_info.pod
    chosen = service.attempts.recent_victims(pod.uid)
    suspects = {attempt.nominated_node} if attempt.nominated_node else chosen.keys()
    if not suspects:
        return None
    for position in np.flatnonzero(verdict.resolvable()).tolist():
        node = candidates.names[position]
        if node in suspects:
            leaving = [other.uid for other in VictimPolicy(cluster, pod.priority).leaving(node)]
            if not engine.refusal_on(attempt.pod_info, node, without=[*leaving, *chosen.get(node, ())]):
                return node
    return None


def _reply(nodes: Json | None = None, error: str = "") -> Json:
    nodes = nodes or {"Nodes": None, "NodeNames": None}
    return {**nodes, "FailedNodes": {}, "FailedAndUnresolvableNodes": {}, "Error": error}
