"""The one way into rules and scores, so that no two callers can disagree."""

from dataclasses import dataclass, replace

from extender.cluster.arrays import Floats, Slots
from extender.cluster.state import Cluster
from extender.model.gpu.shares import CARDS
from extender.model.pod.info import Incoming
from extender.model.pod.record import Pod
from extender.model.policy import Policy
from extender.placement import profiles, rules
from extender.placement.cycle_state import Question
from extender.placement.devices.card_choice import choose_cards
from extender.placement.devices.card_fit import sharing_nodes
from extender.placement.filters.promised_room import reservations
from extender.placement.rule import Refusal, Rule
from extender.placement.rules import Verdict
from extender.placement.scoring import scores


@dataclass
class Engine:
    cluster: Cluster
    policy: Policy
    offline: bool = False  # no kube-scheduler has judged the nodes before us
    switched_off: bool = False

    @property
    def for_verbs(self) -> "Engine":
        """`enforcement` applies to filter, bind and preempt, and to nothing else that we do."""
        return self if self.policy.enforcement == "active" else replace(self, switched_off=True)

    @property
    def profile(self) -> profiles.Profile:
        if self.switched_off:
            return profiles.SWITCHED_OFF
        return profiles.RECHECKING if self.offline or self.policy.recheck_stock_rules else profiles.EXTENDER

    def concerns(self, incoming: Incoming) -> bool:
        """If not, the pod passes with no look at the cluster, even while that cannot be read."""
        return not self.switched_off or bool(self.cluster.shared_gpus and incoming.share_request)

    def judge(self, incoming: Incoming, slots: Slots, applied: tuple[Rule, ...] | None = None) -> Verdict:
        question = Question(self.cluster, self.policy, self.profile.view_of(incoming), slots)
        with self.cluster.what_if(without=[incoming.pod.uid]):  # a pod never competes with itself
            return rules.judge(question, applied or self.profile.filters)

    def refusal_on(
        self, incoming: Incoming, node: str, applied: tuple[Rule, ...] | None = None
    ) -> Refusal | None:
        refusals = self.judge(incoming, self.cluster.nodes.slots_of([node]), applied).refusals
        return refusals[0][0] if refusals else None

    def score(self, incoming: Incoming, slots: Slots) -> Floats | None:
        """A total per candidate, higher being better. None when kube-scheduler should choose alone."""
        parts = self.score_parts(incoming, slots)
        return scores.total(parts, len(slots)) if parts else None

    def score_parts(self, incoming: Incoming, slots: Slots) -> list[scores.Part]:
        self.cluster.expire_guesses()
        self.cluster.drop_guess(incoming.pod.uid)
        question = Question(self.cluster, self.policy, incoming, slots, counts_guesses=True)
        if not len(slots) or not scores.has_opinion(question):
            return []
        with self.cluster.what_if(without=[incoming.pod.uid]):
            return scores.score_parts(question, has_room=rules.judge(question, rules.RECHECKED).passing)

    def score_feasible(self, incoming: Incoming, slots: Slots) -> Floats:
        """For nodes that have passed every rule, with no kube-scheduler to leave the choice to."""
        question = Question(self.cluster, self.policy, incoming, slots, counts_guesses=True)
        return scores.total(scores.score_parts(question, question.everywhere()), len(slots))

    def placed_on(self, incoming: Incoming, node: str, counts_guesses: bool = False) -> Pod:
        """The pod as it would count on that node, with its cards if the node shares them."""
        cluster, incoming, shares = self.cluster, self.profile.view_of(incoming), None
        if self.needs_cards(incoming, node):
            question = Question(
                cluster, self.policy, incoming, cluster.nodes.slots_of([node]), counts_guesses
            )
            kept = (
                cluster.holds.reserved_against(incoming.pod) if reservations in self.profile.filters else ()
            )
            with cluster.what_if([incoming.pod.uid], kept):
                shares = choose_cards(question)
        return replace(incoming.pod, node=node, shares=shares)

    def needs_cards(self, incoming: Incoming, node: str) -> bool:
        nodes = self.cluster.nodes
        if CARDS not in incoming.gpus or not nodes.cards.shared[nodes.slot_of(node)]:
            return False
        return bool(sharing_nodes(Question(self.cluster, self.policy, incoming, nodes.slots_of([node])))[0])

    def expect(self, incoming: Incoming, node: str) -> None:
        """The next filter can overtake this pod's bind, so count it on its likely node meanwhile."""
        if self.cluster.knows_pods:
            self.cluster.drop_guess(incoming.pod.uid)
            self.cluster.guess(self.placed_on(incoming, node, counts_guesses=True), node)
