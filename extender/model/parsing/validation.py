"""The pydantic base for what people write by hand, and readable errors from it."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from extender.model.errors import InvalidInput, excerpt

MAX_PROBLEMS_SHOWN = 10  # keeps the message readable
_Model = TypeVar("_Model", bound=BaseModel)


class Settings(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_keys_take_defaults(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        known = {field.alias for field in cls.model_fields.values()}
        return {key: item for key, item in value.items() if item is not None or key not in known}


def validated(model: type[_Model], value: Any, at: str = "") -> _Model:
    """Report every problem at once, each with its path. `at` is the path of the value itself."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problems = []
        for problem in error.errors(include_url=False, include_input=False)[:MAX_PROBLEMS_SHOWN]:
            path = ".".join(filter(None, (at, *(excerpt(step)[1:-1] for step in problem["loc"]))))
            message = _PLAIN_MESSAGES.get(problem["type"], problem["msg"].removeprefix("Value error, "))
            problems.append(f"{path}: {message}" if path else message)
        raise InvalidInput("; ".join(problems)) from None


_PLAIN_MESSAGES = {
    "extra_forbidden": "unknown key",
    "missing": "is required",
    "model_type": "must be a map of keys and values",
    "dict_type": "must be a map of keys and values",
    "tuple_type": "must be a list",
    "frozen_set_type": "must be a list",
}
