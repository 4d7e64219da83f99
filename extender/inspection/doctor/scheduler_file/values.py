"""Go's types, and the base of every part of the file: no unknown key, and no text in place of a number."""

import base64
import re
from collections.abc import Hashable, Iterable
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictInt,
    StrictStr,
    ValidatorFunctionWrapHandler,
    model_validator,
)

from extender.model.errors import excerpt
from extender.model.parsing import names
from extender.model.parsing.validation import Settings

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = re.compile(r"(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)", re.ASCII)
_DURATIONS = ("leaseDuration", "renewDeadline", "retryPeriod", "httpTimeout")
_MAX_SECONDS = 2**63 / 1e9


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _duration(value: Any) -> float:
    unsigned = re.sub(r"^[-+]", "", value) if isinstance(value, str) else ""
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(unsigned[:100]))
    if unsigned != "0" and (
        not unsigned or len(unsigned) > 100 or _TERM.sub("", unsigned) or seconds > _MAX_SECONDS
    ):
        raise ValueError("must be a duration such as 5s or 1m30s")
    return -seconds if value.startswith("-") else seconds


def _decoded(value: Any) -> bytes:
    try:
        return base64.b64decode(re.sub(r"[\r\n]", "", value), validate=True)
    except (ValueError, TypeError):
        raise ValueError("must be base64") from None


def _matching(pattern: re.Pattern[str], what: str) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > 317 or not pattern.fullmatch(text):  # a domain, a slash and a word
            raise ValueError(f"{excerpt(text)} is not {what}")
        return text

    return AfterValidator(check)


Int32 = Annotated[StrictInt, Field(ge=-(2**31), lt=2**31), BeforeValidator(_whole)]
Int64 = Annotated[StrictInt, Field(ge=-(2**63), lt=2**63), BeforeValidator(_whole)]
Percent = Annotated[StrictInt, Field(ge=0, le=100), BeforeValidator(_whole)]
Duration = Annotated[float, BeforeValidator(_duration)]
Data = Annotated[bytes, BeforeValidator(_decoded)]
LabelKey = Annotated[StrictStr, _matching(names.LABEL_KEY, "a valid name")]
LabelValue = Annotated[StrictStr, _matching(names.LABEL_VALUE, "a valid label value")]
ExtendedResource = Annotated[StrictStr, _matching(names.EXTENDED_RESOURCE, "a name such as nvidia.com/gpu")]


def require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def require_distinct(values: Iterable[Hashable], what: str) -> None:
    seen = set()
    for value in values:
        require(value not in seen, f"{what} {excerpt(value)} appears twice")
        seen.add(value)


class Strict(Settings):
    @model_validator(mode="wrap")
    @classmethod
    def _no_empty_duration(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """Go takes any other empty key for its default."""
        for key in _DURATIONS if isinstance(value, dict) else ():
            require(value.get(key, "") is not None, f"{key} must be a duration such as 5s")
        return handler(value)
