"""A pod that is waiting for a node, parsed once with everything that it asks for."""

from dataclasses import dataclass

from extender.model.annotations import SPREAD, Wishes, read_wishes
from extender.model.demand import Amounts
from extender.model.documents import Json
from extender.model.errors import InvalidInput
from extender.model.pods import Pod, read_pod
from extender.model.policy import Policy
from extender.model.selectors import NodeTerm, Selector, equal_to, node_term
from extender.model.spread import Constraint, SpreadRule, read_constraint
from extender.model.taints import Toleration
from extender.model.vendors import vendor_of

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@dataclass(slots=True, eq=False)
class Incoming:
    pod: Pod
    gpus: Amounts
    wishes: Wishes
    spread_rules: tuple[tuple[SpreadRule, Selector], ...]
    # A bad annotation is an answer for the pod's author, not a fault of the request.
    bad_annotation: str | None
    node_selector: Selector
    required_terms: tuple[NodeTerm, ...] | None
    preferred_terms: tuple[tuple[int, NodeTerm], ...]
    tolerations: tuple[Toleration, ...]
    constraints: tuple[Constraint, ...]
    has_unevaluated_preference: bool
    nominated_node: str


def read_incoming(raw: Json, policy: Policy) -> Incoming:
    pod, spec = read_pod(raw), raw.get("spec", {})
    try:
        wishes = read_wishes(raw.get("metadata", {}).get("annotations", {}), policy.gpu)
        spread_rules, bad_annotation = _with_selectors(wishes.spread, pod), None
    except InvalidInput as error:
        wishes, spread_rules, bad_annotation = Wishes(), (), str(error)
    affinity = spec.get("affinity", {})
    node_affinity = affinity.get("nodeAffinity", {})
    required = node_affinity.get(_REQUIRED)
    return Incoming(
        pod=pod,
        gpus={name: n for name, n in pod.demand.items() if n and vendor_of(name, policy.gpu.resources)},
        wishes=wishes,
        spread_rules=spread_rules,
        bad_annotation=bad_annotation,
        node_selector=equal_to(spec.get("nodeSelector", {})),
        required_terms=None
        if required is None
        else tuple(map(node_term, required.get("nodeSelectorTerms", ()))),
        preferred_terms=tuple(
            (max(term.get("weight", 0), 0), node_term(term.get("preference", {})))
            for term in node_affinity.get(_PREFERRED, ())
        ),
        tolerations=tuple(
            Toleration(t.get("key", ""), t.get("operator", ""), t.get("value", ""), t.get("effect", ""))
            for t in spec.get("tolerations", ())
        ),
        constraints=tuple(read_constraint(each, pod) for each in spec.get("topologySpreadConstraints", ())),
        has_unevaluated_preference=pod.uses_claims
        or any(affinity.get(kind, {}).get(_PREFERRED) for kind in ("podAffinity", "podAntiAffinity")),
        nominated_node=raw.get("status", {}).get("nominatedNodeName", ""),
    )


def _with_selectors(rules: tuple[SpreadRule, ...], pod: Pod) -> tuple[tuple[SpreadRule, Selector], ...]:
    try:
        return tuple((rule, rule.selector_for(pod)) for rule in rules)
    except InvalidInput as error:
        raise InvalidInput(f"annotation {SPREAD}: {error}") from None
