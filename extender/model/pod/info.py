"""A pod that is waiting for a node, parsed once with everything that it asks for."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

from extender.model.dra.needs import NO_NEED, Need
from extender.model.errors import InvalidInput
from extender.model.gpu.shares import CARDS, SHARE_RESOURCES, ShareRequest, read_share_request
from extender.model.gpu.vendors import gpus_in
from extender.model.jobs import GANG_SIZE, Gang, in_native_group, is_pinned_by_kueue, read_job
from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.parsing.quantity import amount_of
from extender.model.parsing.stand_ins import cause_of, pod_stand_in
from extender.model.parsing.unknown_values import unknown_in_pod
from extender.model.pod.annotations import SPREAD, PodAnnotations, read_annotations
from extender.model.pod.declared_features import required_features
from extender.model.pod.demand import Amounts, containers_of, count_resources, pod_demand
from extender.model.pod.footprint import PREFERRED, REQUIRED, claims_of
from extender.model.pod.record import Pod, read_pod
from extender.model.pod.spread_constraints import Constraint, read_constraint
from extender.model.pod.spread_rules import PodRule, default_rules, stated_rules
from extender.model.policy import Policy
from extender.model.selectors import Labels, NodeTerm, Selector, equal_to, node_term, unknown_operator
from extender.model.storage import INLINE_DISKS
from extender.model.taints import Toleration, read_tolerations


@dataclass(slots=True, eq=False)
class PodInfo:
    pod: Pod
    gpus: Amounts  # a claim that may take only a part of a card gives a 0 here
    gpus_at_once: int  # the most that one container requests
    # NodeResourcesFit's score leaves out the pod-level resources of the pod that it is placing.
    scored_demand: Amounts
    annotations: PodAnnotations
    spread_rules: tuple[PodRule, ...]
    # A bad annotation makes the pod unschedulable with this reason. The request itself does not fail.
    bad_annotation: str | None
    too_large: str | None  # likewise. Nothing else of such a pod is read
    node_selector: Selector
    required_terms: tuple[NodeTerm, ...] | None
    preferred_terms: tuple[tuple[int, NodeTerm], ...]
    tolerations: tuple[Toleration, ...]
    required_features: frozenset[str]
    constraints: tuple[Constraint, ...]
    images: tuple[str, ...]
    own_claims: tuple[str, ...]  # of ephemeral volumes
    share_request: ShareRequest | None
    gang: Gang | None
    pinned_by_kueue: bool
    in_native_group: bool
    may_preempt: bool
    unevaluated: str | None  # something that the pod needs and that only kube-scheduler can arrange
    raw_annotations: Labels  # kept for plugins alone
    # What its resource claims come to. The cluster fills this in, and adds their cards to `pod` and `gpus`.
    need: Need = NO_NEED
    resolved_at: object = None

    @property
    def nominated_node(self) -> str:
        return self.pod.nominated_node

    @property
    def template(self) -> Hashable:
        """Equal for the members of a job that could swap nodes, as far as our own rules can tell."""
        pod, cards = self.pod, self.annotations
        return (
            (pod.priority, self.may_preempt, *pod.demand.items(), self.share_request, self.bad_annotation),
            (self.node_selector, self.required_terms, self.tolerations, self.required_features),
            (pod.footprint.ports, pod.footprint.terms, self.constraints),
            (cards.models, cards.min_memory_mib, cards.min_capability),
            (self.need.likeness, self.gpus_at_once),
        )

    @property
    def kind(self) -> Hashable:
        """Like `template`, but members with volumes of their own may each be tied to other nodes."""
        return self.template, self.pod.footprint.claims

    @property
    def needs_company(self) -> bool:
        """Whether it may only fit once some other pod has been placed."""
        return any(term.weight is None and not term.repels for term in self.pod.footprint.terms)

    def next_relaxation(self, after: float) -> float:
        """When one of its hard rules next turns soft; infinite if none will."""
        return min(
            (each.relaxes_at for each in self.spread_rules if each.relaxes_at > after), default=math.inf
        )

    def without_annotations(self) -> "PodInfo":
        return replace(self, annotations=PodAnnotations(), spread_rules=(), bad_annotation=None)


def read_pod_info(raw: Json, policy: Policy) -> PodInfo:
    """For a pod beyond a limit, a stand-in that says so."""
    try:
        return _read_within_limits(raw, policy)
    except limits.OverLimit as error:
        pod_info = _read_within_limits(pod_stand_in(raw, str(error)), Policy())
    pod_info.pod.resource_version = raw["metadata"].get("resourceVersion", "") if "metadata" in raw else ""
    containers = containers_of(raw.get("spec", {}))
    if any(CARDS in side for each in containers for side in each.get("resources", {}).values()):
        # Even when nothing else is enforced, it must not reach a shared node without its cards.
        pod_info.share_request = ShareRequest(mishandled=pod_info.too_large)
    return pod_info


def _read_within_limits(raw: Json, policy: Policy) -> PodInfo:
    limits.CONTAINERS.check(len(containers_of(raw.get("spec", {}))))
    pod, metadata, spec = read_pod(raw), raw.get("metadata", {}), raw.get("spec", {})
    limits.SPREAD_CONSTRAINTS.check(len(spec.get("topologySpreadConstraints", ())))
    try:
        annotations = read_annotations(metadata.get("annotations", {}), policy.gpu)
        if annotations.gang_size > 1 and not pod.job:
            raise InvalidInput(
                f"annotation {GANG_SIZE}: the pod has no controller, and no label that names a job"
            )
        spread_rules, bad_annotation = _spread_rules(metadata, annotations, pod, policy), None
    except InvalidInput as error:
        annotations, spread_rules, bad_annotation = PodAnnotations(), (), str(error)
    node_affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = node_affinity.get(REQUIRED)
    job, pinned = read_job(metadata, spec), is_pinned_by_kueue(metadata, spec)
    gpus = gpus_in(pod.demand, policy.gpu.resources)
    pod_info = PodInfo(
        pod=pod,
        gpus=gpus,
        gpus_at_once=_gpus_at_once(spec, gpus),
        scored_demand=pod_demand(spec | {"resources": {}}, {}) if spec.get("resources") else pod.demand,
        annotations=annotations,
        spread_rules=spread_rules,
        bad_annotation=bad_annotation,
        too_large=(cause := cause_of(metadata)) and f"kube-extender cannot take the pod: {cause}",
        node_selector=equal_to(spec.get("nodeSelector", {})),
        required_terms=None
        if required is None
        else tuple(map(node_term, required.get("nodeSelectorTerms", ()))),
        preferred_terms=tuple(
            (max(term.get("weight", 0), 0), node_term(term.get("preference", {})))
            for term in node_affinity.get(PREFERRED, ())
        ),
        tolerations=read_tolerations(spec),
        required_features=required_features(spec),
        constraints=tuple(read_constraint(each, pod) for each in spec.get("topologySpreadConstraints", ())),
        images=tuple(_with_tag(container.get("image", "")) for container in containers_of(spec)),
        own_claims=tuple(name for name, own in claims_of(pod.name, spec).items() if own),
        share_request=read_share_request(metadata.get("annotations", {}), spec)
        if any(map(pod.demand.get, (CARDS, *SHARE_RESOURCES)))
        else None,
        gang=job.gang if job and not (pinned and policy.gangs.enabled) else None,
        pinned_by_kueue=pinned,
        in_native_group=in_native_group(spec),
        may_preempt=spec.get("preemptionPolicy") != "Never",
        unevaluated=_unevaluated(spec),
        raw_annotations=metadata.get("annotations", {}) if policy.plugins else {},
    )
    _check_limits(pod_info)
    if unknown := unknown_in_pod(spec) or unknown_operator(
        *_node_selectors(pod_info), *_pod_selectors(pod_info)
    ):
        pod_info.unevaluated = pod_info.unevaluated or unknown
        pod_info.may_preempt = False  # no pod is deleted for one whose rules we cannot read
        # The skew may depend on it, and we recheck hard constraints behind kube-scheduler.
        pod_info.constraints = tuple(each._replace(hard=False) for each in pod_info.constraints)
    return pod_info


def _check_limits(pod_info: PodInfo) -> None:
    of_nodes = [each for selector in _node_selectors(pod_info) for each in selector]
    of_pods = [each for selector in _pod_selectors(pod_info) for each in selector]
    terms = len(pod_info.required_terms or ()) + len(pod_info.preferred_terms)
    asks = pod_info.share_request.asks if pod_info.share_request else ()
    limits.RESOURCES.check(count_resources(pod_info.pod.demand))
    limits.GPU_RESOURCES.check(len(pod_info.gpus))
    limits.GPU_CONTAINERS.check(sum(bool(ask.cards) for ask in asks))
    limits.CLAIMS.check(len(pod_info.pod.footprint.claims))
    limits.TOLERATIONS.check(len(pod_info.tolerations))
    limits.NODE_REQUIREMENTS.check(max(len(of_nodes), terms))  # a term may be empty
    limits.NODE_COMPARISONS.check(sum(each.operator in ("Gt", "Lt") for each in of_nodes))
    limits.POD_REQUIREMENTS.check(len(of_pods))
    limits.SELECTOR_VALUES.check(sum(len(each.values) for each in of_nodes + of_pods))


def _node_selectors(pod_info: PodInfo) -> list[Selector]:
    terms = [*(pod_info.required_terms or ()), *(term for _, term in pod_info.preferred_terms)]
    return [pod_info.node_selector, *(term.requirements for term in terms)]


def _pod_selectors(pod_info: PodInfo) -> list[Selector]:
    return [
        *(constraint.selector for constraint in pod_info.constraints),
        *(term.requirements for term in pod_info.pod.footprint.terms),
        *(each.selector + (each.namespace_selector or ()) for each in pod_info.spread_rules),
    ]


def _gpus_at_once(spec: Json, gpus: Amounts) -> int:
    sides = (side for each in containers_of(spec) for side in (each.get("resources") or {}).values())
    return max((amount_of(name, side[name]) for side in sides for name in gpus if name in side), default=0)


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _unevaluated(spec: Json) -> str | None:
    if in_native_group(spec):
        return "Kubernetes' own pod groups"
    disks = (source for volume in spec.get("volumes", ()) for source in volume if source in INLINE_DISKS)
    return next((f"inline {source} volumes" for source in disks), None)


def _spread_rules(
    metadata: Json, annotations: PodAnnotations, pod: Pod, policy: Policy
) -> tuple[PodRule, ...]:
    created = metadata.get("creationTimestamp", "")
    if not metadata.get("annotations", {}).get(SPREAD, "").strip():
        return default_rules(policy.spread, pod, created) if policy.spread else ()
    try:
        return stated_rules(annotations.spread, pod, created)
    except InvalidInput as error:
        raise InvalidInput(f"annotation {SPREAD}: {error}") from None
