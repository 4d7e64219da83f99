"""One pod and its candidate nodes: the argument of every rule and score."""

from dataclasses import dataclass

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots
from extender.cluster.indexes.ledger import Ledger
from extender.cluster.pods import PodQuery
from extender.cluster.state import Cluster
from extender.cluster.teams.usage import TeamUsage
from extender.model.pod.info import PodInfo
from extender.model.policy import Policy


@dataclass(slots=True)
class CycleState:
    cluster: Cluster
    policy: Policy
    pod_info: PodInfo
    slots: Slots
    counts_expected: bool = False

    def __post_init__(self) -> None:
        self.cluster.resolver.update(self.pod_info)

    @property
    def ledgers(self) -> tuple[Ledger, ...]:
        cluster = self.cluster
        return (cluster.assumed, cluster.expected) if self.counts_expected else (cluster.assumed,)

    @property
    def teams(self) -> TeamUsage | None:
        """None if the policy has none, or if we do not know which pods run."""
        cluster = self.cluster
        return cluster.team_usage.under(self.policy) if self.policy.teams and cluster.knows_pods else None

    @property
    def packs(self) -> bool:
        return (self.pod_info.annotations.gpu_policy or self.policy.gpu.default_policy) == "pack"

    def everywhere(self) -> Mask:
        return np.ones(len(self.slots), dtype=np.bool_)

    def allocatable(self, resource: str) -> Ints:
        """Per candidate."""
        return self.cluster.nodes.allocatable_of(resource)[self.slots]

    def requested(self, resource: str) -> Ints:
        """Per candidate."""
        requested = self.cluster.assumed.requested(resource)[self.slots]
        if self.counts_expected and self.cluster.expected.size:
            requested += self.cluster.expected.requested(resource)[self.slots]
        return requested

    def card_use(self) -> Ints:
        """Memory, cores and containers, per candidate and shared card."""
        use = self.cluster.assumed.card_use.take(self.slots, axis=1)
        if self.counts_expected and self.cluster.expected.size:
            use += self.cluster.expected.card_use.take(self.slots, axis=1)
        return use

    def card_prints(self) -> Ints:
        """A hash of each candidate's `card_use`."""
        prints = self.cluster.assumed.card_prints[self.slots]
        if self.counts_expected and self.cluster.expected.size:
            prints += self.cluster.expected.card_prints[self.slots]
        return prints

    def count(self, query: PodQuery) -> Ints:
        """Per slot of the whole cluster, since a domain reaches beyond the candidates."""
        counts = self.cluster.assumed.count(query)
        if self.counts_expected and self.cluster.expected.size:
            return counts + self.cluster.expected.count(query)
        return counts
