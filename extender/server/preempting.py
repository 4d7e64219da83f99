"""The preempt verb."""

from extender.actions.pacing import VERB_SECONDS, in_slices
from extender.cluster.state import Cluster
from extender.kube.cache import NOT_SYNCED
from extender.model.errors import InvalidInput
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.parsing.documents import Json
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod, read_pod
from extender.placement.engine import Engine
from extender.placement.preemption.candidates import (
    Candidate,
    least_harmful,
    revise,
    revise_blind,
    still_of_use,
)
from extender.placement.preemption.victims import budget_breakers
from extender.server.service import NAMES_NEED_A_CLUSTER, Service, Unavailable
from extender.server.wire import MetaVictims, PreemptionArgs, Victims


async def preempt_pods(service: Service, args: PreemptionArgs) -> Json:
    engine, cluster = service.engine.for_verbs, service.engine.cluster
    pod_info, offered = service.read_pod(args.pod), _candidates(cluster, args)
    if not engine.concerns(pod_info):
        kept = [candidate for candidate in offered if candidate.victims]
    elif not service.has_cluster:
        if args.node_name_to_meta_victims:
            raise InvalidInput(NAMES_NEED_A_CLUSTER)
        kept = revise_blind(cluster, pod_info, offered)
    elif service.cache.synced and (for_gang := await _for_a_gang(service, pod_info, offered)) is not None:
        kept = for_gang
    else:
        kept = await _for_a_single_pod(service, pod_info, offered)
    if kept and service.plan_ahead:
        service.plan_ahead.preempts(pod_info)
    if not kept and service.jobs and not engine.switched_off:
        service.jobs.withdraw_nomination(pod_info)
    return {"NodeNameToMetaVictims": {each.node: _as_meta_victims(each) for each in kept}}


async def _for_a_single_pod(service: Service, pod_info: PodInfo, offered: list[Candidate]) -> list[Candidate]:
    engine, cluster = service.engine.for_verbs, service.engine.cluster
    if service.plan_ahead and await service.plan_ahead.right_of_way.give(pod_info):
        return []  # our nominations are what is in its way
    if service.evicts_for_single_pods and cluster.holds.nodes_reserved_for(pod_info.pod.uid):
        return []  # we are making room ourselves, and a second set of victims would die for nothing
    if not service.cache.synced:
        raise Unavailable(NOT_SYNCED)
    if await service.reclaims_for(pod_info):
        return []  # from borrowers, whatever their priority
    await service.cache.read_through(each.node for each in offered if not cluster.nodes.get(each.node))
    revising = (
        still_of_use(engine, pod_info, offered)
        if engine.switched_off
        else revise(engine, pod_info, offered, may_add=not service.cache.stale)
    )
    kept = await in_slices(cluster, revising, VERB_SECONDS)
    if kept and engine.teams and not engine.switched_off:
        kept = [_only_the_best(engine, pod_info, kept)]
    _remember(service, pod_info, kept)
    return kept


async def _for_a_gang(
    service: Service, pod_info: PodInfo, offered: list[Candidate]
) -> list[Candidate] | None:
    """The victims of the gang's plan take the place of kube-scheduler's. None for any other pod."""
    if not service.jobs or service.engine.for_verbs.switched_off:
        return None
    await service.jobs.catch_up(pod_info)
    if not (victims := await service.jobs.gangs.preempt(pod_info, [each.node for each in offered])):
        return None if victims is None else []
    victims.sort(key=lambda pod: -pod.priority)
    return [Candidate(victims[0].node, victims, len(budget_breakers(service.engine.cluster, victims)))]


def _only_the_best(engine: Engine, pod_info: PodInfo, kept: list[Candidate]) -> Candidate:
    """So that we know at once whom kube-scheduler evicts, and for whom.

    It asks about the next pod before our watch shows either, and a guarantee or a cap may then be used up.
    """
    best = least_harmful(kept)
    engine.cluster.chosen_victims.choose(pod_info.pod, best.victims)
    engine.cluster.expect(pod_info.pod, best.node)
    return best


def _as_meta_victims(candidate: Candidate) -> Json:
    return {"Pods": [{"UID": pod.uid} for pod in candidate.victims], "NumPDBViolations": candidate.violations}


def _remember(service: Service, pod_info: PodInfo, kept: list[Candidate]) -> None:
    service.attempts.record(pod_info).nominated_node = ""
    victims = {each.node: tuple(pod.uid for pod in each.victims) for each in kept}
    service.attempts.remember_victims(pod_info.pod.uid, victims)


def _candidates(cluster: Cluster, args: PreemptionArgs) -> list[Candidate]:
    whole, meta = args.node_name_to_victims, args.node_name_to_meta_victims
    if whole is None and meta is None:
        raise InvalidInput("the request has neither NodeNameToVictims nor NodeNameToMetaVictims")
    if not whole:
        return [_from_uids(cluster, node, sent) for node, sent in (meta or {}).items()]
    return [candidate for node, sent in whole.items() if (candidate := _from_pods(node, sent))]


def _from_uids(cluster: Cluster, node: str, sent: MetaVictims | None) -> Candidate:
    uids = dict.fromkeys(pod.uid for pod in sent.pods if pod) if sent else {}
    known = [cluster.placed(uid) for uid in uids]
    # A victim that our watch has not shown yet keeps its place in the scheduler's order.
    priority = next((pod.priority for pod in known if pod), 0)
    victims = []
    for uid, pod in zip(uids, known, strict=True):
        victims.append(pod or Pod(uid, "", "", "", node, {}, {}, priority))
        priority = victims[-1].priority
    return Candidate(node, victims, sent.violations if sent else 0)


def _from_pods(node: str, sent: Victims | None) -> Candidate | None:
    pods = [pod for pod in sent.pods if pod is not None] if sent else []
    try:
        victims = [read_pod(conform(pod, object_schema.POD, "Pod")) for pod in pods]
    except InvalidInput:
        return None  # one unreadable victim costs its own node, not the others
    return Candidate(node, victims, sent.violations if sent else 0)
