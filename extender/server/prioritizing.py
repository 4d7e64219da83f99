"""The prioritize verb."""

from extender.model.documents import Json
from extender.model.errors import InvalidInput
from extender.placement.scores import levels
from extender.server.offer import Offer
from extender.server.service import NAMES_NEED_A_CLUSTER, Service
from extender.server.wire import ExtenderArgs


async def prioritize_nodes(service: Service, args: ExtenderArgs) -> list[Json]:
    engine, offer = service.engine, Offer(args)
    cluster, incoming = engine.cluster, service.read_pod(args.pod)
    scores = [0] * len(offer.names)
    if engine.policy.enforcement == "active":
        if offer.by_name and not service.has_cluster:
            raise InvalidInput(NAMES_NEED_A_CLUSTER)
        service.attempts.record(incoming)
        with offer.seen_by(cluster):
            ready = service.cache.synced or not offer.by_name
            totals = engine.score(incoming, cluster.nodes.slots_of(offer.names)) if ready else None
        if totals is not None:
            # Blind to the pods, we would name the same winner every time: let kube-scheduler break ties.
            scores = levels(totals, single_winner=cluster.knows_pods).tolist()
            engine.expect(incoming, offer.names[totals.argmax()])
    ranked = [{"Host": name, "Score": score} for name, score in zip(offer.names, scores, strict=True)]
    return ranked + [{"Host": name, "Score": 0} for name in offer.unreadable]
