"""Turns a pod's claims into cards among its demand, so that whatever counts GPUs need not know about DRA."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from cachetools import LRUCache

from extender.cluster.devices.claim_index import ClaimIndex, FoundClaim
from extender.cluster.devices.pools import Pools
from extender.cluster.indexes.traits import Trait
from extender.cluster.nodes import NodeTable
from extender.model.dra.allocator import Specs, attributes_of, candidates
from extender.model.dra.claims import ClaimSpec
from extender.model.dra.inventory import Inventory, View
from extender.model.dra.needs import Appraisal, Need, appraise
from extender.model.dra.pod_claims import EXTENDED_RESOURCES, with_dra_cards, without_dra
from extender.model.dra.selectors import Unevaluated
from extender.model.errors import excerpt
from extender.model.gpu.requests import GpuRequest, claimed_gpu_request
from extender.model.pod.demand import Amounts
from extender.model.pod.info import PodInfo
from extender.model.pod.record import Pod, shared_items

# Of CPU time, for the selectors of one claim on all the cluster's devices. Like devices are evaluated once,
# so most take a millisecond. A claim that uses this up is not tried again, and its pod's later ones wait.
SELECTOR_SECONDS = 0.5
_TOO_COSTLY = "its selectors take too long on this many devices"


class Resolver:
    def __init__(
        self, nodes: NodeTable, pools: Pools, index: ClaimIndex, waits: Callable[[str], bool]
    ) -> None:
        self._nodes = nodes
        self._pools = pools
        self._index = index
        self._waits = waits
        self._too_costly: LRUCache[ClaimSpec, bool] = LRUCache(4096)

    def views(self, attributes: tuple[str, ...]) -> Trait[View]:
        return self._nodes.trait(
            (View, attributes), lambda n: View(n.devices, attributes) if n.devices else None
        )

    def view_for(self, specs: Specs, node: str) -> View | None:
        return self.views(attributes_of(specs, self._pools.attribute_names)).at(self._nodes.slot_of(node))

    def is_too_costly(self, spec: ClaimSpec) -> bool:
        return spec in self._too_costly

    def why_blind(self) -> str | None:
        """Why we cannot tell which devices are free, if we cannot."""
        catalog = self._index.catalog
        if not catalog.resource_slices.listed:
            return catalog.resource_slices.why_unlisted("ResourceSlice objects")
        return (
            catalog.resource_claims.why_unlisted("ResourceClaim objects")
            if catalog.resource_claims.stale
            else None
        )

    def bound(self, pod: Pod) -> Pod:
        """With every card that its claims have a part of: the most that its leaving could free."""
        cards, models, positions = Counter[str](), set[str](), list[int | None]()
        if not ((node := self._nodes.get(pod.node)) and (inventory := node.devices)):
            return _with_cards(pod, cards, models)
        deadline = time.thread_time() + SELECTOR_SECONDS
        for found in self._index.claims_of(pod):
            appraisal = found.spec and self._appraise(found.spec, deadline)
            if isinstance(appraisal, Appraisal):
                models.update(appraisal.models)
            if found.claim and found.claim.is_allocated:
                positions += (inventory.positions.get(each[:3]) for each in found.claim.devices)
            elif found.spec and isinstance(appraisal, Appraisal):
                with suppress(Unevaluated):
                    view = View(inventory, attributes_of((found.spec,), self._pools.attribute_names))
                    cards.update(appraise(found.spec, [view]).cards)
        cards.update(inventory.cards_with(each for each in positions if each is not None))
        return _with_cards(pod, cards, models)

    def waiting(self, pod: Pod) -> Pod:
        """With the fewest whole cards that it would take."""
        return self._resolve(pod)[0]

    def gpu_requests(self) -> Callable[[Pod], GpuRequest | None]:
        """Gives a pod's request with its claims' cards. For one pass, in which replicas share a lookup."""
        claimed: dict[object, GpuRequest | None] = {}

        def request_of(pod: Pod) -> GpuRequest | None:
            if pod.node or not pod.resource_claims:
                return pod.gpu_request
            if (like := (pod.namespace, pod.resource_claims.of_replacement())) not in claimed:
                claimed[like] = self.waiting(pod).gpu_request
            return claimed[like]

        return request_of

    def update(self, pod_info: PodInfo) -> None:
        """In place, since its claims and the cluster's devices change while a pod waits."""
        pod = pod_info.pod
        if not (pod.resource_claims or pod_info.resolved_at or self._index.serves_any(pod.demand)):
            return
        version = self, self._index.version_for(pod), self._nodes.writes, pod.uid
        if pod_info.resolved_at == version:
            return
        plain = {name: n for name in pod_info.gpus if (n := without_dra(pod.demand, name)) > 0}
        pod_info.pod, pod_info.need, cards = self._resolve(pod)
        pod_info.gpus = {name: plain.get(name, 0) + cards.get(name, 0) for name in (*plain, *cards)}
        pod_info.scored_demand = with_dra_cards(pod_info.scored_demand, cards)
        pod_info.resolved_at = version

    def _resolve(self, pod: Pod) -> tuple[Pod, Need, Amounts]:
        need, cards, models = Need(), Counter[str](), set[str]()
        deadline, all_found = time.thread_time() + SELECTOR_SECONDS, self._index.claims_of(pod)
        for found in {each.key if each.claim else each: each for each in all_found}.values():
            is_kept = self._keeps_its_devices(found, pod)
            if is_kept and found.claim and found.claim.node_terms is not None:
                need = need._replace(node_terms=(*need.node_terms, found.claim.node_terms))
            appraisal = found.spec and (self.why_blind() or self._appraise(found.spec, deadline))
            if not (found.spec and isinstance(appraisal, Appraisal)):
                need = _with_problem(need, found, appraisal if isinstance(appraisal, str) else "")
                continue
            namers = self._index.named_by.get(found.key, ())
            key = found.key if found.entry.is_named and namers != (pod.uid,) else None
            # Another pod may be the one that takes the cards. A manifest's pods are not among the namers.
            is_shared = key and (namers or pod.in_gang)
            cards.update({name: 0 if is_kept or is_shared else n for name, n in appraisal.cards.items()})
            models.update(appraisal.models)
            if is_kept:
                joins = need.joins_others or bool(found.claim and set(found.claim.users) - {pod.uid})
                need = need._replace(allocated=(*need.allocated, found.spec), joins_others=joins)
            else:
                shared = ((found.key, name, n) for name, n in appraisal.cards.items() if is_shared)
                need = need._replace(
                    claims=(*need.claims, (key, found.spec)), shared_cards=(*need.shared_cards, *shared)
                )
        if not any(each.entry.name == EXTENDED_RESOURCES and each.claim for each in all_found):
            need = self._with_extended(need, pod, cards, deadline)
        specs = (*(spec for _, spec in need.claims), *need.allocated, ClaimSpec((need.extended,)))
        need = need._replace(attributes=attributes_of(specs, self._pools.attribute_names))
        return _with_cards(pod, cards, models), need, cards

    def _with_extended(self, need: Need, pod: Pod, cards: Counter[str], deadline: float) -> Need:
        for request in () if self.why_blind() else self._index.extended_requests(pod):
            if isinstance(appraisal := self._appraise(ClaimSpec(((request,),)), deadline), Appraisal):
                # How many of these it takes depends on the node.
                cards.update(dict.fromkeys(appraisal.cards, 0))
                need = need._replace(extended=(*need.extended, request))
        return need

    def _keeps_its_devices(self, found: FoundClaim, pod: Pod) -> bool:
        """A running pod's replacement gets a new claim, unless it names one that is still allocated."""
        if not (found.claim and found.claim.is_allocated):
            return False
        return found.entry.is_named or found.claim.users != (pod.uid,) or self._waits(pod.uid)

    def _appraise(self, spec: ClaimSpec, deadline: float) -> Appraisal | str:
        """Text says why the claim cannot be evaluated. After the deadline, no new work is begun."""
        if self.is_too_costly(spec) or time.thread_time() > deadline:
            return _TOO_COSTLY
        unattached = self._pools.unattached

        def compute() -> Appraisal | str:
            try:
                return appraise(spec, list(self._evaluated_views(spec, unattached)))
            except Unevaluated as error:
                return str(error)

        return self._nodes.remembered((Appraisal, spec, unattached), compute)

    def _evaluated_views(self, spec: ClaimSpec, unattached: Inventory | None) -> Iterator[View]:
        """A selector that fails on some nodes leaves the others to be evaluated."""
        attributes, failure, matched = attributes_of((spec,), self._pools.attribute_names), None, False
        views = self.views(attributes)
        deadline = time.thread_time() + SELECTOR_SECONDS
        if unattached and self._matches(View(unattached, attributes), spec, deadline):
            raise Unevaluated("it may be given devices that are not tied to one node")
        for view in filter(None, map(views.values.__getitem__, np.unique(views.codes).tolist())):
            try:
                matched |= self._matches(view, spec, deadline)
            except Unevaluated as error:
                failure = error
                if self.is_too_costly(spec):
                    raise
            else:
                yield view
        if failure and not matched:
            raise failure

    def _matches(self, view: View, spec: ClaimSpec, deadline: float) -> bool:
        matched = False
        for request in spec.alternatives:
            if time.thread_time() > deadline:
                self._too_costly[spec] = True
                raise Unevaluated(_TOO_COSTLY)
            matched |= bool(candidates(view, request))
        return matched


def _with_problem(need: Need, found: FoundClaim, reason: str) -> Need:
    if found.is_absent:
        return need._replace(missing=need.missing or found.problem)
    problem = f"claim {excerpt(found.entry.name)}: {found.problem or reason}"
    return need._replace(unknown=(*need.unknown, problem))


def _with_cards(pod: Pod, cards: Amounts, models: set[str]) -> Pod:
    if not (claims := pod.resource_claims):
        return pod
    demand = with_dra_cards(pod.demand, cards)
    request = (
        claimed_gpu_request(demand, cards, claims.insists, tuple(sorted(models))) or claims.plain_request
    )
    if (demand, request) == (pod.demand, pod.gpu_request):
        return pod
    return replace(pod, demand=shared_items(tuple(demand.items())), gpu_request=request)
