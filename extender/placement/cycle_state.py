"""One pod and its candidate nodes: what every rule and score is asked about."""

from dataclasses import dataclass

import numpy as np

from extender.cluster.arrays import Ints, Mask, Slots
from extender.cluster.indexes.ledger import Ledger
from extender.cluster.pods import PodQuery
from extender.cluster.state import Cluster
from extender.model.pod.info import Incoming
from extender.model.policy import Policy


@dataclass(slots=True)
class Question:
    cluster: Cluster
    policy: Policy
    incoming: Incoming
    slots: Slots
    counts_guesses: bool = False

    @property
    def ledgers(self) -> tuple[Ledger, ...]:
        return (self.cluster.firm, self.cluster.guessed) if self.counts_guesses else (self.cluster.firm,)

    @property
    def packs(self) -> bool:
        return (self.incoming.wishes.gpu_policy or self.policy.gpu.default_policy) == "pack"

    def everywhere(self) -> Mask:
        return np.ones(len(self.slots), dtype=np.bool_)

    def allocatable(self, resource: str) -> Ints:
        """Per candidate."""
        return self.cluster.nodes.allocatable_of(resource)[self.slots]

    def requested(self, resource: str) -> Ints:
        """Per candidate."""
        requested = self.cluster.firm.requested(resource)[self.slots]
        if self.counts_guesses and self.cluster.guessed.size:
            requested += self.cluster.guessed.requested(resource)[self.slots]
        return requested

    def card_use(self) -> Ints:
        """Memory, cores and containers, per candidate and shared card."""
        use = self.cluster.firm.card_use.take(self.slots, axis=1)
        if self.counts_guesses and self.cluster.guessed.size:
            use += self.cluster.guessed.card_use.take(self.slots, axis=1)
        return use

    def card_prints(self) -> Ints:
        """A hash of each candidate's `card_use`."""
        prints = self.cluster.firm.card_prints[self.slots]
        if self.counts_guesses and self.cluster.guessed.size:
            prints += self.cluster.guessed.card_prints[self.slots]
        return prints

    def count(self, query: PodQuery) -> Ints:
        """Per slot of the whole cluster, since a domain reaches beyond the candidates."""
        counts = self.cluster.firm.count(query)
        if self.counts_guesses and self.cluster.guessed.size:
            return counts + self.cluster.guessed.count(query)
        return counts
