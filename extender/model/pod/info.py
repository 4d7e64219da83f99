"""A pod that is waiting for a node, parsed once with everything that it asks for."""

import math
from dataclasses import dataclass, replace

from extender.model.errors import InvalidInput
from extender.model.gpu.shares import CARDS, SHARE_RESOURCES, ShareRequest, read_share_request
from extender.model.gpu.vendors import vendor_of
from extender.model.jobs import Gang, read_job
from extender.model.parsing import limits
from extender.model.parsing.documents import Json
from extender.model.parsing.stand_ins import cause_of, pod_stand_in
from extender.model.parsing.unknown_values import unknown_in_pod
from extender.model.pod.annotations import SPREAD, Wishes, read_wishes
from extender.model.pod.declared_features import required_features
from extender.model.pod.demand import Amounts, containers_of, count_resources, pod_demand
from extender.model.pod.footprint import PREFERRED, REQUIRED, claims_of
from extender.model.pod.record import Pod, read_pod
from extender.model.pod.spread_constraints import Constraint, read_constraint
from extender.model.pod.spread_rules import PodRule, default_rules, stated_rules
from extender.model.policy import Policy
from extender.model.selectors import Labels, NodeTerm, Selector, equal_to, node_term, unknown_operator
from extender.model.storage import INLINE_DISKS
from extender.model.taints import Toleration


@dataclass(slots=True, eq=False)
class Incoming:
    pod: Pod
    gpus: Amounts
    # NodeResourcesFit's score leaves out the pod-level resources of the pod that it is placing.
    scored_demand: Amounts
    wishes: Wishes
    spread_rules: tuple[PodRule, ...]
    # A bad annotation is an answer for the pod's author, not a fault of the request.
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
    created: str  # in UTC, so that text order is time order
    share_request: ShareRequest | None
    gang: Gang | None
    may_preempt: bool
    unevaluated: str | None  # something that the pod needs and that only kube-scheduler can arrange
    annotations: Labels  # kept for plugins alone
    nominated_node: str

    def next_relaxation(self, after: float) -> float:
        """When one of its hard rules next turns soft; infinite if none will."""
        return min(
            (each.relaxes_at for each in self.spread_rules if each.relaxes_at > after), default=math.inf
        )

    def without_wishes(self) -> "Incoming":
        return replace(self, wishes=Wishes(), spread_rules=(), bad_annotation=None)


def read_incoming(raw: Json, policy: Policy) -> Incoming:
    """For a pod beyond a limit, a stand-in that says so."""
    try:
        return _read_within_limits(raw, policy)
    except limits.OverLimit as error:
        incoming = _read_within_limits(pod_stand_in(raw, str(error)), Policy())
    incoming.pod.resource_version = raw["metadata"].get("resourceVersion", "") if "metadata" in raw else ""
    containers = containers_of(raw.get("spec", {}))
    if any(CARDS in side for each in containers for side in each.get("resources", {}).values()):
        # Even when nothing else is enforced, it must not reach a shared node without its cards.
        incoming.share_request = ShareRequest(mishandled=incoming.too_large)
    return incoming


def _read_within_limits(raw: Json, policy: Policy) -> Incoming:
    limits.CONTAINERS.check(len(containers_of(raw.get("spec", {}))))
    pod, metadata, spec = read_pod(raw), raw.get("metadata", {}), raw.get("spec", {})
    limits.SPREAD_CONSTRAINTS.check(len(spec.get("topologySpreadConstraints", ())))
    try:
        wishes = read_wishes(metadata.get("annotations", {}), policy.gpu)
        spread_rules, bad_annotation = _spread_rules(metadata, wishes, pod, policy), None
    except InvalidInput as error:
        wishes, spread_rules, bad_annotation = Wishes(), (), str(error)
    node_affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = node_affinity.get(REQUIRED)
    incoming = Incoming(
        pod=pod,
        gpus={name: n for name, n in pod.demand.items() if n and vendor_of(name, policy.gpu.resources)},
        scored_demand=pod_demand(spec | {"resources": {}}, {}) if spec.get("resources") else pod.demand,
        wishes=wishes,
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
        tolerations=tuple(
            Toleration(t.get("key", ""), t.get("operator", ""), t.get("value", ""), t.get("effect", ""))
            for t in spec.get("tolerations", ())
        ),
        required_features=required_features(spec),
        constraints=tuple(read_constraint(each, pod) for each in spec.get("topologySpreadConstraints", ())),
        images=tuple(_with_tag(container.get("image", "")) for container in containers_of(spec)),
        own_claims=tuple(name for name, own in claims_of(pod.name, spec).items() if own),
        created=metadata.get("creationTimestamp", ""),
        share_request=read_share_request(metadata.get("annotations", {}), spec)
        if any(map(pod.demand.get, (CARDS, *SHARE_RESOURCES)))
        else None,
        gang=job.gang if (job := read_job(metadata, spec)) else None,
        may_preempt=spec.get("preemptionPolicy") != "Never",
        unevaluated=_unevaluated(pod, spec),
        annotations=metadata.get("annotations", {}) if policy.plugins else {},
        nominated_node=raw.get("status", {}).get("nominatedNodeName", ""),
    )
    _check_limits(incoming)
    if unknown := unknown_in_pod(spec) or unknown_operator(
        *_node_selectors(incoming), *_pod_selectors(incoming)
    ):
        incoming.unevaluated = incoming.unevaluated or unknown
        incoming.may_preempt = False  # nobody is deleted on a guess
        # The skew may depend on it, and we recheck hard constraints behind kube-scheduler.
        incoming.constraints = tuple(each._replace(hard=False) for each in incoming.constraints)
    return incoming


def _check_limits(incoming: Incoming) -> None:
    of_nodes = [each for selector in _node_selectors(incoming) for each in selector]
    of_pods = [each for selector in _pod_selectors(incoming) for each in selector]
    terms = len(incoming.required_terms or ()) + len(incoming.preferred_terms)
    asks = incoming.share_request.asks if incoming.share_request else ()
    limits.RESOURCES.check(count_resources(incoming.pod.demand))
    limits.GPU_RESOURCES.check(len(incoming.gpus))
    limits.GPU_CONTAINERS.check(sum(bool(ask.cards) for ask in asks))
    limits.CLAIMS.check(len(incoming.pod.footprint.claims))
    limits.TOLERATIONS.check(len(incoming.tolerations))
    limits.NODE_REQUIREMENTS.check(max(len(of_nodes), terms))  # a term may be empty
    limits.NODE_COMPARISONS.check(sum(each.operator in ("Gt", "Lt") for each in of_nodes))
    limits.POD_REQUIREMENTS.check(len(of_pods))
    limits.SELECTOR_VALUES.check(sum(len(each.values) for each in of_nodes + of_pods))


def _node_selectors(incoming: Incoming) -> list[Selector]:
    terms = [*(incoming.required_terms or ()), *(term for _, term in incoming.preferred_terms)]
    return [incoming.node_selector, *(term.requirements for term in terms)]


def _pod_selectors(incoming: Incoming) -> list[Selector]:
    return [
        *(constraint.selector for constraint in incoming.constraints),
        *(term.requirements for term in incoming.pod.footprint.terms),
        *(each.selector + (each.namespace_selector or ()) for each in incoming.spread_rules),
    ]


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _unevaluated(pod: Pod, spec: Json) -> str | None:
    if pod.uses_claims:
        return "DRA resource claims"
    if "workloadRef" in spec or "schedulingGroup" in spec:
        return "Kubernetes' own pod groups"
    disks = (source for volume in spec.get("volumes", ()) for source in volume if source in INLINE_DISKS)
    return next((f"inline {source} volumes" for source in disks), None)


def _spread_rules(metadata: Json, wishes: Wishes, pod: Pod, policy: Policy) -> tuple[PodRule, ...]:
    created = metadata.get("creationTimestamp", "")
    if not metadata.get("annotations", {}).get(SPREAD, "").strip():
        return default_rules(policy.spread, pod, created) if policy.spread else ()
    try:
        return stated_rules(wishes.spread, pod, created)
    except InvalidInput as error:
        raise InvalidInput(f"annotation {SPREAD}: {error}") from None
