"""How many GPUs each team has, and has been promised. Amounts are in parts of a card."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from extender.cluster.devices.claim_index import ClaimIndex
from extender.cluster.devices.resolver import Resolver
from extender.cluster.holds import Holds
from extender.cluster.indexes.ledger import Ledger
from extender.cluster.nodes import NodeTable
from extender.cluster.teams.membership import Membership, Quota
from extender.cluster.teams.meter import Meter
from extender.cluster.teams.tally import NewClaims, Tally, add_to
from extender.model.dra.needs import ClaimKey
from extender.model.pod.record import Pod
from extender.model.policy import Policy

_NO_TEAMS = Policy()


class TeamUsage:
    def __init__(
        self,
        nodes: NodeTable,
        ledgers: tuple[Ledger, Ledger],
        holds: Holds,
        claims: ClaimIndex,
        resolver: Resolver,
    ) -> None:
        """`ledgers` are the assumed and the expected one."""
        self._policy = _NO_TEAMS
        self._new_meter = partial(Meter, nodes, claims, resolver)
        self.meter = self._new_meter(self._policy.gpu)
        self.membership = Membership((), claims.catalog.namespace_labels)
        self._placed, self._expected = Tally(ledgers[0]), Tally(ledgers[1], self.counts)
        self._nodes = nodes
        self._holds = holds
        self._claims = claims

    def under(self, policy: Policy) -> "TeamUsage":
        if policy is not self._policy:
            if policy.gpu != self.meter.gpu:
                self.meter = self._new_meter(policy.gpu)
                self._placed.ledger.touch_all()
                self._expected.ledger.touch_all()
            if policy.teams != self._policy.teams:
                self.membership = Membership(policy.teams, self._claims.catalog.namespace_labels)
            self._policy = policy
        return self

    def team_of(self, pod: Pod) -> str | None:
        return self.membership.team_of(pod.namespace)

    def is_left_to_kueue(self, pod: Pod) -> bool:
        return pod.admitted_by_kueue and self._policy.kueue.leave_admitted_pods

    def quotas_binding(self, pod: Pod) -> tuple[Quota, ...]:
        """Those that can refuse the pod, or entitle it to room."""
        team = self.team_of(pod)
        return self.membership.quotas[team] if team and not self.is_left_to_kueue(pod) else ()

    def used(self, quota: Quota) -> int:
        """By pods that are bound or being bound. A terminating pod keeps its GPUs until it is gone."""
        return self.staying(quota) + self._placed.of(quota, terminating=True)

    def staying(self, quota: Quota) -> int:
        return self._current(self._placed).of(quota, terminating=False)

    def promised(self, asking: Sequence[Pod]) -> Counter[Quota]:
        """To the other pods of their team that have a hold, and count on no node yet."""
        holds, expected, team = self._holds, self._current(self._expected), self.team_of(asking[0])
        amounts = Counter({q: expected.of(q, terminating=False) for q in self.quotas_binding(asking[0])})
        seen = {pod.uid for pod in asking}
        own_claims = {(pod.namespace, each.claim) for pod in asking for each in pod.claim_entries}
        # Where these pods or their claims are among the expected ones, we count again without them.
        uids = chain(seen, *(self._claims.named_by.get(key, ()) for key in own_claims))
        slots = {self._nodes.slot_of(holds.expected[uid].pod.node) for uid in uids if uid in holds.expected}
        others = [
            pod
            for pod in chain(holds.nominated.values(), holds.reserved(asking[0]))
            if pod.uid not in holds.expected
        ]
        if (first := asking[0]).in_gang:  # room that is kept for a lost member's replacement is theirs
            others = [pod for pod in others if pod.job != first.job or holds.waits(pod.uid)]
        for slot in slots:
            others += expected.ledger.pods_on(slot)
            for quota, amount in expected.on(slot, self.membership):
                amounts[quota] -= amount
        is_new = NewClaims(self.counts, own_claims)
        for pod in others:
            if (
                self.team_of(pod) == team
                and pod.uid not in seen
                and not self._placed.ledger.pods.get(pod.uid)
            ):
                seen.add(pod.uid)
                amounts.update(self.charges(pod, is_new))
        return amounts

    def counts(self, claim: ClaimKey) -> bool:
        """Whether a placed pod names it."""
        return any(map(self._placed.ledger.pods.get, self._claims.named_by.get(claim, ())))

    def charges(self, pod: Pod, is_new: Callable[[ClaimKey], bool] = lambda key: True) -> dict[Quota, int]:
        """Of a pod on its node. By default, a claim that it shares counts in full."""
        amounts: dict[Quota, int] = {}
        if team := self.team_of(pod):
            for models, amount in self.meter.taken_by(pod, is_new):
                add_to(amounts, self.membership.quota_of(team, models), amount)
        return amounts

    def catch_up(self) -> Iterator[None]:
        """A step for each node that has changed. Every read does the same, with no pause."""
        while self._placed.update(self.meter, self.membership):
            yield

    def _current(self, tally: Tally) -> Tally:
        while tally.update(self.meter, self.membership):
            pass
        return tally
