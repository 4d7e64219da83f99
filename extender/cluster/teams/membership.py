"""From a namespace to its team, and from a team and a GPU model to the quota that counts it."""

from collections.abc import Sequence
from dataclasses import dataclass

from extender.cluster.catalog import Store
from extender.model.gpu.model_names import is_model
from extender.model.gpu.parts import CARD, from_gpus, gpus_text
from extender.model.selectors import Labels, matches
from extender.model.teams import Team, TeamGpus
from extender.model.well_known_labels import NAMESPACE_NAME

Models = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Quota:
    """One entry of a team's `gpus`. Amounts are in parts of a card."""

    team: str
    models: Models  # empty: all that its other entries do not name
    guaranteed: int
    cap: int | None
    is_only: bool  # the team has no other

    @property
    def label(self) -> str:
        return ", ".join(self.models) or ("all" if self.is_only else "other")

    def text_of(self, amount: int) -> str:
        """Such as "24 H100 or H200 GPUs"."""
        noun = "GPU" if amount == CARD else "GPUs"
        if self.models:
            return f"{gpus_text(amount)} {' or '.join(self.models)} {noun}"
        return f"{gpus_text(amount)} {noun}" + ("" if self.is_only else " of other models")

    def names(self, models: Models) -> bool:
        return any(is_model(wanted, model) for wanted in self.models for model in models)


class Membership:
    def __init__(self, teams: Sequence[Team], namespaces: Store[Labels]) -> None:
        self.quotas = {team.name: _quotas(team) for team in teams}  # the last of each names no model
        self.named = {namespace: team.name for team in teams for namespace in team.namespaces}
        selecting = [(t.namespace_selector.compiled(), t.name) for t in teams if t.namespace_selector]
        # One that selects everything takes what the others leave, wherever it stands.
        self._selectors = sorted(selecting, key=lambda each: not each[0])
        has_caps = any(quota.cap is not None for _, team in selecting for quota in self.quotas[team])
        self._caps_depend_on_labels = has_caps and any(selector for selector, _ in selecting)
        self._namespaces = namespaces
        self._selected: dict[str, tuple[Labels | None, str | None]] = {}
        self._quota_of: dict[tuple[str, Models], Quota] = {}

    @property
    def version(self) -> int:
        """Changes whenever a namespace may have changed its team."""
        return self._namespaces.version if self._selectors else 0

    def team_of(self, namespace: str) -> str | None:
        """A team that names the namespace comes before those that select it."""
        if (team := self.named.get(namespace)) or not self._selectors:
            return team
        labels, known = self._namespaces.last_known(namespace), self._selected.get(namespace)
        if known and labels is not None and known[0] is labels:
            return known[1]
        team = next(iter(self.teams_selecting(namespace)), None)
        if labels is not None:  # a caller can invent any number of others
            self._selected[namespace] = labels, team
        return team

    def teams_selecting(self, namespace: str) -> list[str]:
        labels = self._namespaces.last_known(namespace) or {NAMESPACE_NAME: namespace}
        found = [(selector, team) for selector, team in self._selectors if matches(selector, labels)]
        return [team for selector, team in found if selector] or [team for _, team in found]

    def is_in_doubt(self, namespace: str) -> bool:
        """Whether it could be in a team with a cap, by labels that we have not seen."""
        is_unseen = namespace not in self.named and self._namespaces.last_known(namespace) is None
        return self._caps_depend_on_labels and is_unseen

    def forget_deleted(self) -> None:
        self._selected = {n: each for n, each in self._selected.items() if self._namespaces.last_known(n)}

    def quota_of(self, team: str, models: Models) -> Quota:
        """For a node whose cards have these models. With unlike cards, the first entry that names one."""
        if not (quota := self._quota_of.get((team, models))):
            quotas = self.quotas[team]
            quota = self._quota_of[team, models] = next((q for q in quotas if q.names(models)), quotas[-1])
        return quota


def _quotas(team: Team) -> tuple[Quota, ...]:
    named = [each for each in team.gpus if each.models]
    others = next((each for each in team.gpus if not each.models), TeamGpus())
    return tuple(
        Quota(
            team=team.name,
            models=each.models,
            guaranteed=from_gpus(each.guaranteed),
            cap=None if each.max is None else from_gpus(each.max),
            is_only=not named,
        )
        for each in (*named, others)
    )
