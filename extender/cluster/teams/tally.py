"""The GPUs of one ledger's pods, by quota.

A node is counted afresh whenever something there has changed, in a what-if too, so the totals cannot drift.
They are kept by namespace as well, so that a new list of teams needs no look at any pod.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias, TypeVar

from extender.cluster.indexes.ledger import Ledger
from extender.cluster.teams.membership import Membership, Models, Quota
from extender.cluster.teams.meter import Meter
from extender.model.dra.needs import ClaimKey
from extender.model.pod.record import Pod

_Account: TypeAlias = tuple[str, Models, bool]  # a namespace, its cards, and whether the pods are terminating
_Key = TypeVar("_Key")


class NewClaims:
    """Says yes once to each claim, unless it counts elsewhere."""

    def __init__(self, counts: Callable[[ClaimKey], bool], counted: Iterable[ClaimKey] = ()) -> None:
        self._counts = counts
        self._counted = set(counted)

    def __call__(self, key: ClaimKey) -> bool:
        is_new = key not in self._counted and not self._counts(key)
        self._counted.add(key)
        return is_new


class Tally:
    def __init__(
        self, ledger: Ledger, counts_elsewhere: Callable[[ClaimKey], bool] = lambda key: False
    ) -> None:
        self.ledger = ledger
        self._counts_elsewhere = counts_elsewhere
        self._on_slot: dict[int, dict[_Account, int]] = {}
        self._by_account: dict[_Account, int] = {}
        self._by_quota: dict[tuple[Quota, bool], int] = {}
        self._grouped_by: object = None

    def of(self, quota: Quota, terminating: bool) -> int:
        """As of the last `update`."""
        return self._by_quota.get((quota, terminating), 0)

    def on(self, slot: int, membership: Membership) -> Iterator[tuple[Quota, int]]:
        for (namespace, models, _), amount in self._on_slot.get(slot, {}).items():
            if team := membership.team_of(namespace):
                yield membership.quota_of(team, models), amount

    def update(self, meter: Meter, membership: Membership) -> bool:
        """Counts one node that has changed. False if there was none."""
        if self._grouped_by != (grouped_by := (membership, membership.version)):
            self._grouped_by, self._by_quota = grouped_by, {}
            membership.forget_deleted()
            for account, amount in self._by_account.items():
                self._charge_quota(membership, account, amount)
        if not (changed := self.ledger.changed_slots()):
            return False
        old, new = self._on_slot.pop(slot := changed.pop(), {}), self._count(meter, self.ledger.pods_on(slot))
        if new:
            self._on_slot[slot] = new
        for account in old.keys() | new.keys():
            if difference := new.get(account, 0) - old.get(account, 0):
                add_to(self._by_account, account, difference)
                self._charge_quota(membership, account, difference)
        return True

    def _count(self, meter: Meter, pods: Iterable[Pod]) -> dict[_Account, int]:
        amounts, is_new = dict[_Account, int](), NewClaims(self._counts_elsewhere)
        with_gpus = (pod for pod in pods if pod.gpu_request or pod.resource_claims)
        # A claim that pods share stays as long as any of them does.
        for pod in sorted(with_gpus, key=lambda pod: pod.terminating):
            for models, amount in meter.taken_by(pod, is_new):
                add_to(amounts, (pod.namespace, models, pod.terminating), amount)
        return amounts

    def _charge_quota(self, membership: Membership, account: _Account, amount: int) -> None:
        namespace, models, terminating = account
        if team := membership.team_of(namespace):
            add_to(self._by_quota, (membership.quota_of(team, models), terminating), amount)


def add_to(totals: dict[_Key, int], key: _Key, amount: int) -> None:
    if total := totals.pop(key, 0) + amount:
        totals[key] = total
