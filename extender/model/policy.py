"""The operator's policy file."""

import math
from itertools import islice, pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from extender.model.errors import located
from extender.model.gpu.requests import MEMORY_ALIAS
from extender.model.parsing.documents import read_documents
from extender.model.parsing.fields import Count, Percent, Seconds
from extender.model.parsing.objects import Part
from extender.model.parsing.times import seconds_in
from extender.model.parsing.validation import MAX_PROBLEMS_SHOWN, Settings, validated
from extender.model.parsing.wrappers import Sought, find_one
from extender.model.pod.spread_rules import SpreadDefault
from extender.model.teams import MAX_TEAMS, KueueSettings, Team, conflicts

MAX_POLICY_MIB = 1  # the most that a ConfigMap holds
_YEAR_SECONDS = 366 * 24 * 3600


class GpuSettings(Settings):
    resources: tuple[str, ...] = ()
    dra_resources: tuple[str, ...] = ()
    model_labels: tuple[str, ...] = ()
    memory_labels: tuple[str, ...] = ("training.example.com/gpu-memory-mib",)
    memory_annotations: tuple[str, ...] = (MEMORY_ALIAS,)
    default_policy: Literal["pack", "spread"] = "pack"


class ScoredResource(Settings):
    name: str
    weight: int = Field(default=1, ge=1, le=100)


class ShapePoint(Settings):
    utilization: int = Field(ge=0, le=100)
    score: int = Field(ge=0, le=10)


class Scoring(Settings):
    """As NodeResourcesFit's scoringStrategy."""

    strategy: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ScoredResource, ...] = (ScoredResource(name="cpu"), ScoredResource(name="memory"))
    shape: tuple[ShapePoint, ...] = (
        ShapePoint(utilization=0, score=0),
        ShapePoint(utilization=100, score=10),
    )

    @field_validator("shape")
    @classmethod
    def _rises(cls, shape: tuple[ShapePoint, ...]) -> tuple[ShapePoint, ...]:
        if not shape or any(left.utilization >= right.utilization for left, right in pairwise(shape)):
            raise ValueError("needs at least one point, in order of rising utilization")
        return shape


class SchedulerSettings(Settings):
    percentage_of_nodes_to_score: int = Field(default=100, ge=1, le=100)


def _seconds_or_never(value: Any) -> float:
    try:
        return math.inf if str(value).strip().lower() == "never" else seconds_in(value)
    except ValueError as error:
        raise ValueError(f"{error}, or never") from None


SecondsOrNever = Annotated[float, BeforeValidator(_seconds_or_never)]


class GangSettings(Settings):
    enabled: bool = True
    # Longer than most pods' grace period, so that the missing members can first try to preempt.
    evict_incomplete_after: SecondsOrNever = 300


class QueueingSettings(Settings):
    """The defaults were chosen with `simulate --jobs`."""

    hold_after: SecondsOrNever = 600
    hold_for: Annotated[Seconds, Field(gt=0, le=_YEAR_SECONDS)] = 48 * 3600
    max_held_percent: Percent = 60


class EvictionSettings(Settings):
    """For `--evict-for`. Evictions for shares are not limited in rate."""

    dry_run: bool = False
    min_run_time: Seconds = 0
    max_pods_per_minute: Count = 100


class Policy(Settings):
    api_version: Literal["kube-extender.io/v1"] = "kube-extender.io/v1"
    kind: Literal["Policy"] = "Policy"
    enforcement: Literal["active", "shadow", "passThrough"] = "active"
    recheck_stock_rules: bool = False
    gpu: GpuSettings = GpuSettings()
    spread: tuple[SpreadDefault, ...] = ()
    scoring: Scoring = Scoring()
    scheduler: SchedulerSettings = SchedulerSettings()
    gangs: GangSettings = GangSettings()
    queueing: QueueingSettings = QueueingSettings()
    eviction: EvictionSettings = EvictionSettings()
    teams: tuple[Team, ...] = Field(default=(), max_length=MAX_TEAMS)
    kueue: KueueSettings = KueueSettings()
    plugins: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _teams_are_apart(self) -> Self:
        if found := list(islice(conflicts(self.teams), MAX_PROBLEMS_SHOWN)):
            raise ValueError("; ".join(found))
        return self


def read_policy(path: Path) -> Policy:
    documents = read_documents(path, MAX_POLICY_MIB, as_typed=True)
    with located(path):
        return policy_in(documents)


def policy_in(documents: list[Any]) -> Policy:
    """An editor empties a file before it writes. That is an error, so a running policy is not reset."""
    only = Part(documents[0]) if len(documents) == 1 else None
    if only and not (only.at("kind").value or _in_values(only)):
        return validated(Policy, only.value)
    return validated(Policy, find_one(documents, Sought("Policy", "kube-extender.io", _in_values)))


def _in_values(values: Part) -> list[Any]:
    """The chart's, perhaps as part of a larger one. In a ConfigMap, a policy may also lack its `kind`."""
    keys = {each.alias for each in Policy.model_fields.values()}
    if isinstance(values.value, dict) and values.value and keys.issuperset(values.value):
        return [values.value]
    return [each.value for path in ("policy", "kube-extender.policy") for each in values.each(path)]
