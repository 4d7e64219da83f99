"""The one way into rules and scores, so that no two callers can disagree."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from extender.cluster.arrays import Floats, Slots
from extender.cluster.state import Cluster
from extender.cluster.teams.usage import TeamUsage
from extender.model.gpu.shares import CARDS
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.rationale import Rationale
from extender.model.pod.record import Pod
from extender.model.policy import Policy
from extender.placement import profiles, rules
from extender.placement.cycle_state import CycleState
from extender.placement.devices.card_choice import choose_cards
from extender.placement.devices.card_fit import sharing_nodes
from extender.placement.devices.claim_fit import lacks_devices
from extender.placement.filters.promised_room import reservations
from extender.placement.reasons import by_score
from extender.placement.rule import Refusal, Rule
from extender.placement.rules import Verdict
from extender.placement.scoring import scores

_NO_POD = read_pod_info({}, Policy())


class Ranking(NamedTuple):
    totals: Floats
    why: Rationale


@dataclass
class Engine:
    cluster: Cluster
    policy: Policy
    offline: bool = False  # no kube-scheduler has filtered the nodes before us
    switched_off: bool = False
    counts_expected: bool = False  # in filters too, as kube-scheduler will once it gets to the pod

    @property
    def for_verbs(self) -> "Engine":
        """`enforcement` applies to filter, bind and preempt, and to nothing else that we do."""
        return self if self.policy.enforcement == "active" else replace(self, switched_off=True)

    @property
    def profile(self) -> profiles.Profile:
        if self.switched_off:
            return profiles.SWITCHED_OFF
        return profiles.RECHECKING if self.offline or self.policy.recheck_stock_rules else profiles.EXTENDER

    @property
    def teams(self) -> TeamUsage | None:
        return self.survey().teams if self.policy.teams else None

    def concerns(self, pod_info: PodInfo) -> bool:
        """If not, the pod passes with no look at the cluster, even while that cannot be read."""
        return not self.switched_off or bool(self.cluster.shared_gpus and pod_info.share_request)

    def state(self, pod_info: PodInfo, slots: Slots | None = None) -> CycleState:
        """With no slots, every node of the pool is a candidate."""
        slots = self.cluster.nodes.all_slots() if slots is None else slots
        return CycleState(self.cluster, self.policy, pod_info, slots)

    def survey(self, slots: Slots | None = None) -> CycleState:
        """For questions about nodes, with no pod in mind."""
        return self.state(_NO_POD, slots)

    def filter(
        self, pod_info: PodInfo, slots: Slots, applied: tuple[Rule, ...] = (), without: Iterable[str] = ()
    ) -> Verdict:
        """By the profile's rules unless others are given, as if the pods with those UIDs were gone."""
        view = self.profile.view_of(pod_info)
        state = CycleState(self.cluster, self.policy, view, slots, self.counts_expected)
        with self.cluster.what_if(without=[pod_info.pod.uid, *without]):  # a pod never competes with itself
            return rules.run_filters(state, applied or self.profile.filters)

    def refusal_on(
        self, pod_info: PodInfo, node: str, applied: tuple[Rule, ...] = (), without: Iterable[str] = ()
    ) -> Refusal | None:
        refusals = self.filter(pod_info, self.cluster.nodes.slots_of([node]), applied, without).refusals
        return refusals[0][0] if refusals else None

    def score(self, pod_info: PodInfo, slots: Slots) -> Floats | None:
        """A total per candidate, higher being better. None when kube-scheduler should choose alone."""
        parts = self.score_parts(pod_info, slots)
        return scores.total(parts, len(slots)) if parts else None

    def score_parts(self, pod_info: PodInfo, slots: Slots) -> list[scores.WeightedScore]:
        self.cluster.expire_expected()
        self.cluster.drop_expected(pod_info.pod.uid)
        state = CycleState(self.cluster, self.policy, pod_info, slots, counts_expected=True)
        if not len(slots) or not scores.has_opinion(state):
            return []
        with self.cluster.what_if(without=[pod_info.pod.uid]):
            has_room = rules.run_filters(state, rules.RECHECKED).passing
            # If its claims fit nowhere, then kube-scheduler knows better than we do.
            if pod_info.need.is_evaluated and (with_devices := has_room & ~lacks_devices(state)).any():
                has_room = with_devices
            return scores.score_parts(state, has_room)

    def best_node(self, pod_info: PodInfo, slots: Slots) -> str:
        """Of nodes that have passed every rule, when there is no kube-scheduler to leave the choice to."""
        return self.choose(pod_info, slots).node

    def choose(self, pod_info: PodInfo, slots: Slots) -> Rationale:
        """`best_node`, with why."""
        state = CycleState(self.cluster, self.policy, pod_info, slots, counts_expected=True)
        parts = scores.score_parts(state, state.everywhere()) if len(slots) > 1 else []
        names = self.cluster.nodes.names
        return by_score(parts, scores.total(parts, len(slots)), lambda row: names[slots[row]])

    def rank(self, pod_info: PodInfo, slots: Slots, name_of: Callable[[int], str]) -> Ranking | None:
        """`score`, with why its best node is best."""
        if not (parts := self.score_parts(pod_info, slots)):
            return None
        return Ranking(totals := scores.total(parts, len(slots)), by_score(parts, totals, name_of))

    def placed_on(self, pod_info: PodInfo, node: str, counts_expected: bool = False) -> Pod:
        """The pod as it would count on that node, with its cards if the node shares them."""
        cluster, pod_info, shares = self.cluster, self.profile.view_of(pod_info), None
        if self.needs_cards(pod_info, node):
            slots, heeds_reserved = cluster.nodes.slots_of([node]), reservations in self.profile.filters
            reserved = cluster.holds.reserved_against(pod_info.pod) if heeds_reserved else ()
            with cluster.what_if(without=[pod_info.pod.uid], beside=reserved):
                shares = choose_cards(CycleState(cluster, self.policy, pod_info, slots, counts_expected))
        return pod_info.pod.on(node, shares)

    def needs_cards(self, pod_info: PodInfo, node: str) -> bool:
        nodes = self.cluster.nodes
        if CARDS not in pod_info.gpus or not nodes.cards.shared[nodes.slot_of(node)]:
            return False
        return bool(sharing_nodes(CycleState(self.cluster, self.policy, pod_info, nodes.slots_of([node])))[0])

    def expect(self, pod_info: PodInfo, node: str) -> None:
        """The next filter can overtake this pod's bind, so count it on its likely node meanwhile."""
        if self.cluster.knows_pods:
            self.cluster.drop_expected(pod_info.pod.uid)
            self.cluster.expect(self.placed_on(pod_info, node, counts_expected=True), node)
