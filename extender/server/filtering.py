"""The filter verb."""

import numpy as np

from extender.actions.attempts import Attempt
from extender.actions.preemptor import waiting_for_victims
from extender.cluster.arrays import Slots
from extender.kube.cache import NOT_SYNCED
from extender.model.parsing.documents import Json
from extender.placement.preemption.victims import leaving_below
from extender.placement.rules import Verdict
from extender.server import shadow
from extender.server.candidate_nodes import Offer
from extender.server.service import NAMES_NEED_A_CLUSTER, Service
from extender.server.wire import ExtenderArgs

# A reason is repeated for each of thousands of nodes, and can quote the pod's own text.
_MAX_REASON_LENGTH = 1024


async def filter_nodes(service: Service, args: ExtenderArgs) -> Json:
    engine, offer = service.engine.for_verbs, Offer(args)
    attempt = service.attempts.record(service.read_pod(args.pod))
    if engine.switched_off:
        shadow.observe_filter(service, attempt, offer)
    if not engine.concerns(attempt.incoming):
        return _reply(offer.reply_with(None))
    if offer.by_name and not service.has_cluster:
        return _reply(error=NAMES_NEED_A_CLUSTER)
    if offer.by_name and not service.cache.synced:
        return _reply(error=NOT_SYNCED)
    nodes = engine.cluster.nodes
    with offer.seen_by(engine.cluster):
        slots = service.slots_of(offer.names)
        reply = _judge(service, attempt, offer, slots) if nodes.present[slots].all() else None
    if reply is None:
        await service.cache.read_through(name for name in offer.names if not nodes.get(name))
        reply = _judge(service, attempt, offer, service.slots_of(offer.names))
    if service.share_preemptor and not engine.switched_off and not _offers_a_node(reply):
        await service.share_preemptor.consider(attempt.incoming, nodes.slots_of(list(reply["FailedNodes"])))
    return reply


def _offers_a_node(reply: Json) -> bool:
    return bool(reply["NodeNames"] or (reply["Nodes"] and reply["Nodes"]["items"]))


def _judge(service: Service, attempt: Attempt, offer: Offer, slots: Slots) -> Json:
    engine, incoming = service.engine.for_verbs, attempt.incoming
    verdict = engine.judge(incoming, slots)
    kept = np.flatnonzero(verdict.passing)
    if not len(kept):
        engine.cluster.drop_guess(incoming.pod.uid)
        if node := _node_awaiting_victims(service, attempt, offer, verdict):
            # A refusal would make kube-scheduler preempt again; an Error only makes it retry.
            return _reply(error=waiting_for_victims(node).message)
    if len(kept) > 1 and not engine.switched_off and service.decides and offer.by_name:
        totals = engine.score(incoming, slots[kept])
        kept = kept if totals is None else kept[[totals.argmax()]]
    if len(kept) == 1:  # prioritize will not be called
        engine.expect(incoming, offer.names[kept[0]])
    if service.nudger is not None:
        service.nudger.note(incoming, refused=not len(kept))
    everything = len(kept) == len(slots) and offer.by_name
    reply = _reply(offer.reply_with(None if everything else kept.tolist()))
    reply["FailedAndUnresolvableNodes"].update(offer.unreadable)
    for refusal, refused in verdict.refusals:
        names = [offer.names[position] for position in np.flatnonzero(refused).tolist()]
        failures = reply["FailedNodes" if refusal.curable else "FailedAndUnresolvableNodes"]
        failures.update(dict.fromkeys(names, refusal.reason[:_MAX_REASON_LENGTH]))
    return reply


def _node_awaiting_victims(service: Service, attempt: Attempt, offer: Offer, verdict: Verdict) -> str | None:
    """The nominated node, if we refuse it only because of victims that we still show."""
    engine, cluster, pod = service.engine.for_verbs, service.engine.cluster, attempt.incoming.pod
    chosen = service.attempts.recent_victims(pod.uid)
    suspects = {attempt.nominated_node} if attempt.nominated_node else chosen.keys()
    if not suspects:
        return None
    for position in np.flatnonzero(verdict.curable()).tolist():
        node = offer.names[position]
        if node in suspects:
            leaving = [other.uid for other in leaving_below(cluster, pod, cluster.nodes.slot_of(node))]
            with cluster.what_if(without=[*leaving, *chosen.get(node, ())]):
                if engine.refusal_on(attempt.incoming, node) is None:
                    return node
    return None


def _reply(nodes: Json | None = None, error: str = "") -> Json:
    nodes = nodes or {"Nodes": None, "NodeNames": None}
    return {**nodes, "FailedNodes": {}, "FailedAndUnresolvableNodes": {}, "Error": error}
