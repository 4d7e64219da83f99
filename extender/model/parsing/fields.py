"""Field types for what people write by hand: counts, durations and label selectors."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from extender.model.parsing.times import seconds_in
from extender.model.parsing.validation import Settings
from extender.model.selectors import Selector, label_selector


def _label_value(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would take JSON's true for 1
        raise ValueError("must be a whole number")
    return value


def _a_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _percent(value: Any) -> Any:
    return value.strip().removesuffix("%") if isinstance(value, str) else _not_a_flag(value)


LabelValue = Annotated[str, BeforeValidator(_label_value)]
Integer = Annotated[int, BeforeValidator(_not_a_flag)]
Count = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=1, le=2**31)]
CountOrZero = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0, le=2**63)]
GpuCount = Annotated[float, BeforeValidator(_a_number), Field(ge=0, le=10**9, allow_inf_nan=False)]
Weight = Annotated[float, BeforeValidator(_percent), Field(ge=0, le=10**9, allow_inf_nan=False)]
Percent = Annotated[float, BeforeValidator(_percent), Field(ge=0, le=100, allow_inf_nan=False)]
Seconds = Annotated[float, BeforeValidator(seconds_in)]


class _Expression(Settings):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[LabelValue, ...] = ()

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"{self.operator} {'takes no' if self.values else 'needs'} values")
        return self


class LabelSelector(Settings):
    match_labels: dict[str, LabelValue] = Field(default_factory=dict)
    match_expressions: tuple[_Expression, ...] = ()

    def compiled(self) -> Selector:
        return label_selector(self.model_dump(by_alias=True))
