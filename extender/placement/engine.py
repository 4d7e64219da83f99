"""The one way into rules and scores, so that no two callers can disagree."""

from dataclasses import dataclass

from extender.cluster.arrays import Floats, Slots
from extender.cluster.state import Cluster
from extender.model.incoming import Incoming
from extender.model.policy import Policy
from extender.placement import rules, scores
from extender.placement.question import Question, Refusal, Rule
from extender.placement.rules import Verdict


@dataclass
class Engine:
    cluster: Cluster
    policy: Policy
    offline: bool = False  # no kube-scheduler has judged the nodes before us

    @property
    def enforced(self) -> tuple[Rule, ...]:
        return rules.RECHECKED if self.offline or self.policy.recheck_stock_rules else rules.OWN

    def judge(self, incoming: Incoming, slots: Slots, applied: tuple[Rule, ...] | None = None) -> Verdict:
        with self.cluster.without([incoming.pod.uid]):  # a pod never competes with itself
            return rules.judge(Question(self.cluster, self.policy, incoming, slots), applied or self.enforced)

    def refusal_on(self, incoming: Incoming, node: str) -> Refusal | None:
        refusals = self.judge(incoming, self.cluster.nodes.slots_of([node])).refusals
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
        with self.cluster.without([incoming.pod.uid]):
            return scores.score_parts(question, has_room=rules.judge(question, rules.RECHECKED).passing)

    def score_feasible(self, incoming: Incoming, slots: Slots) -> Floats:
        """For nodes that have passed every rule, with no kube-scheduler to leave the choice to."""
        question = Question(self.cluster, self.policy, incoming, slots, counts_guesses=True)
        return scores.total(scores.score_parts(question, question.everywhere()), len(slots))

    def expect(self, incoming: Incoming, node: str) -> None:
        """The next filter can overtake this pod's bind, so count it on its likely node meanwhile."""
        if self.cluster.knows_pods:
            self.cluster.guess(incoming.pod, node)
