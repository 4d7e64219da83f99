"""The arguments of the stock plugins."""

import re
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictStr, model_validator

from extender.inspection.doctor.scheduler_file.values import (
    Duration,
    Int32,
    Int64,
    LabelKey,
    LabelValue,
    Percent,
    Strict,
    require,
    require_distinct,
)


class Arguments(Strict):
    api_version: Literal["", "kubescheduler.config.k8s.io/v1"] = ""
    kind: StrictStr = ""

    @model_validator(mode="after")
    def _is_its_own_kind(self) -> Self:
        require(self.kind in ("", type(self).__name__), f"kind must be {type(self).__name__}")
        return self


class DefaultPreemptionArgs(Arguments):
    min_candidate_nodes_percentage: Percent = 10
    min_candidate_nodes_absolute: Annotated[Int32, Field(ge=0)] = 100

    @model_validator(mode="after")
    def _tries_some(self) -> Self:
        require(
            self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute, "both minimums are 0"
        )
        return self


class InterPodAffinityArgs(Arguments):
    hard_pod_affinity_weight: Percent = 1
    ignore_preferred_terms_of_existing_pods: StrictBool = False


class _Weighted(Strict):
    name: StrictStr = ""
    weight: Percent = 0  # 0 stands for 1


class NodeResourcesBalancedAllocationArgs(Arguments):
    resources: tuple[_Weighted, ...] = ()

    @model_validator(mode="after")
    def _weighs_all_alike(self) -> Self:
        require_distinct((each.name for each in self.resources), "resource")
        require(all(each.weight <= 1 for each in self.resources), "each weight must be 1")
        return self


class _Point(Strict):
    utilization: Percent = 0
    score: Annotated[Int32, Field(ge=0, le=10)] = 0


class _Curve(Strict):
    shape: tuple[_Point, ...]

    @model_validator(mode="after")
    def _rises(self) -> Self:
        rises = all(left.utilization < right.utilization for left, right in pairwise(self.shape))
        require(self.shape and rises, "shape needs at least one point, in order of rising utilization")
        return self


class _Strategy(Strict):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[_Weighted, ...] = ()
    requested_to_capacity_ratio: _Curve | None = None

    @model_validator(mode="after")
    def _has_its_curve(self) -> Self:
        needs_one = self.type == "RequestedToCapacityRatio"
        require(self.requested_to_capacity_ratio or not needs_one, "requestedToCapacityRatio is required")
        return self


class NodeResourcesFitArgs(Arguments):
    ignored_resources: tuple[LabelKey, ...] = ()
    ignored_resource_groups: tuple[LabelKey, ...] = ()
    scoring_strategy: _Strategy | None = None

    @model_validator(mode="after")
    def _groups_are_domains(self) -> Self:
        require(all("/" not in each for each in self.ignored_resource_groups), "a resource group has no '/'")
        return self


class _Constraint(Strict):
    max_skew: Annotated[Int32, Field(gt=0)]
    topology_key: LabelKey
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    min_domains: Int32 = 1
    node_affinity_policy: StrictStr = ""
    node_taints_policy: StrictStr = ""
    match_label_keys: tuple[StrictStr, ...] = ()


class PodTopologySpreadArgs(Arguments):
    default_constraints: tuple[_Constraint, ...] = ()
    defaulting_type: Literal["", "System", "List"] = ""

    @model_validator(mode="after")
    def _lists_them(self) -> Self:
        constraints = self.default_constraints
        require(
            self.defaulting_type == "List" or not constraints, "defaultConstraints need defaultingType: List"
        )
        require_distinct(
            (f"{each.topology_key}, {each.when_unsatisfiable}" for each in constraints), "constraint"
        )
        return self


class _Expression(Strict):
    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[LabelValue, ...] = ()

    @model_validator(mode="after")
    def _has_its_values(self) -> Self:
        if self.operator in ("Gt", "Lt"):
            is_one_number = len(self.values) == 1 and re.fullmatch(r"\d{1,18}", self.values[0])
            require(is_one_number, f"{self.operator} needs one whole number")
        else:
            require(
                bool(self.values) == self.operator.endswith("In"), f"the values do not suit {self.operator}"
            )
        return self


class _FieldExpression(Strict):
    key: StrictStr = ""
    operator: Literal["In", "NotIn"]
    values: tuple[StrictStr]


class _Term(Strict):
    match_expressions: tuple[_Expression, ...] = ()
    match_fields: tuple[_FieldExpression, ...] = ()


class _Required(Strict):
    node_selector_terms: tuple[_Term, ...] = ()


class _Preferred(Strict):
    weight: Int32 = 0
    preference: _Term = _Term()


class _Affinity(Strict):
    required_during_scheduling_ignored_during_execution: _Required = _Required()
    preferred_during_scheduling_ignored_during_execution: tuple[_Preferred, ...] = ()


class NodeAffinityArgs(Arguments):
    added_affinity: _Affinity = _Affinity()


class VolumeBindingArgs(Arguments):
    bind_timeout_seconds: Annotated[Int64, Field(ge=0)] = 600
    shape: tuple[_Point, ...] | None = None  # behind a feature gate

    @model_validator(mode="after")
    def _has_a_curve_or_none(self) -> Self:
        if self.shape is not None:
            _Curve(shape=self.shape)
        return self


class DynamicResourcesArgs(Arguments):
    filter_timeout: Annotated[Duration, Field(ge=0)] = 10
    binding_timeout: Annotated[Duration, Field(ge=1)] | None = None  # behind a feature gate


ARGUMENTS = {each.__name__.removesuffix("Args"): each for each in Arguments.__subclasses__()}
