"""The policy's `teams`: who they are, and how many GPUs of each model they may count on and may take."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from extender.model.errors import excerpt
from extender.model.gpu.model_names import is_model, model_tokens
from extender.model.parsing.fields import GpuCount, LabelSelector, LabelValue
from extender.model.parsing.validation import Settings

MAX_TEAMS = 2_000  # each has several series of metrics
MAX_MODELS = 64  # of one team. Each is compared with every other
_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_MAX_NAME_LENGTH = 100  # of a team or a model


def _team_name(name: str) -> str:
    if not (0 < len(name.strip()) <= _MAX_NAME_LENGTH and name.isprintable()):
        raise ValueError(f"{excerpt(name)} must be 1 to {_MAX_NAME_LENGTH} printable characters")
    return name.strip()


def _namespace(name: str) -> str:
    if not _NAMESPACE.fullmatch(name):
        raise ValueError(f"{excerpt(name)} is not the name of a namespace")
    return name


def _model(name: str) -> str:
    if "," in name or not model_tokens(name) or not name.isprintable() or len(name) > _MAX_NAME_LENGTH:
        raise ValueError(f"{excerpt(name)} is not the name of one model, such as H100")
    return name.strip()


class TeamGpus(Settings):
    models: tuple[Annotated[LabelValue, AfterValidator(_model)], ...] = ()  # empty: all others
    guaranteed: GpuCount = 0
    max: GpuCount | None = None

    @model_validator(mode="after")
    def _guarantee_is_within_the_cap(self) -> Self:
        if self.max is not None and self.guaranteed > self.max:
            raise ValueError(f"guaranteed ({self.guaranteed:g}) is above max ({self.max:g})")
        return self


class Team(Settings):
    name: Annotated[LabelValue, AfterValidator(_team_name)]
    namespaces: tuple[Annotated[LabelValue, AfterValidator(_namespace)], ...] = ()
    namespace_selector: LabelSelector | None = None
    gpus: tuple[TeamGpus, ...] = Field(default=(), max_length=MAX_MODELS)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.namespaces and self.namespace_selector is None:
            raise ValueError("needs namespaces or a namespaceSelector")
        if sum(len(each.models) for each in self.gpus) > MAX_MODELS:
            raise ValueError(f"names more than {MAX_MODELS} models")
        return self


class KueueSettings(Settings):
    # Off by default, since anyone who may create a pod can copy Kueue's labels onto it.
    leave_admitted_pods: bool = False


def conflicts(teams: Sequence[Team]) -> Iterator[str]:
    """Between the parts of a list of teams, each with its path."""
    names: dict[str, int] = {}
    owners: dict[object, Team] = {}
    for position, team in enumerate(teams):
        path = f"teams.{position}"
        if names.setdefault(team.name, position) != position:
            yield f"{path}.name: teams.{names[team.name]} is also called {team.name}"
        for index, namespace in enumerate(team.namespaces):
            if (owner := owners.setdefault(namespace, team)) is not team:
                yield f"{path}.namespaces.{index}: {namespace} is also in team {owner.name}"
        selector = team.namespace_selector
        if selector and (owner := owners.setdefault(frozenset(selector.compiled()), team)) is not team:
            yield f"{path}.namespaceSelector: team {owner.name} selects the same namespaces"
        yield from (f"{path}.{overlap}" for overlap in _overlaps(team.gpus))


def _overlaps(entries: Sequence[TeamGpus]) -> Iterator[str]:
    """Those that the names show. That A100 and 80GB are one card, only a cluster can."""
    for (first, earlier), (second, later) in combinations(enumerate(entries), 2):
        if not (earlier.models or later.models):
            yield f"gpus.{second}: has no models, like gpus.{first}, so both would count all other models"
        for one, other in product(earlier.models, later.models):
            if is_model(one, other) or is_model(other, one):
                yield f"gpus.{second}.models: {excerpt(other)} overlaps {excerpt(one)} of gpus.{first}"
