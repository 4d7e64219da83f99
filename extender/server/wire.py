"""The extender protocol's envelopes. Keys are Go's field names, accepted in any letter case."""

from functools import cache
from typing import Any, Self, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

from extender.kube.decoding import decode
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json, decode_text
from extender.model.parsing.validation import validated


class Envelope(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal)

    @model_validator(mode="before")
    @classmethod
    def _as_go_decodes(cls, sent: Any) -> Any:
        if not isinstance(sent, dict):
            return sent
        keys = _keys_by_lower_case(cls)
        return {keys.get(key.lower(), key): value for key, value in sent.items() if value is not None}


@cache
def _keys_by_lower_case(model: type[BaseModel]) -> dict[str, str]:
    return {field.alias.lower(): field.alias for field in model.model_fields.values() if field.alias}


class NodeList(Envelope):
    model_config = ConfigDict(extra="allow")

    items: list[Any] = Field(default_factory=list, alias="items", description="core/v1 Nodes")

    @model_validator(mode="after")
    def _is_a_list(self) -> Self:
        # A lone Node or a misspelt `items` would otherwise be answered as an empty list.
        others = {key.lower() for key in self.model_extra or ()} - {"apiversion", "kind", "metadata"}
        if others and "items" not in self.model_fields_set:
            raise ValueError('must be a list of the form {"items": [...]}')
        return self


class ExtenderArgs(Envelope):
    pod: Json = Field(description="A core/v1 Pod")
    nodes: NodeList | None = Field(None, description="Sent when nodeCacheCapable is false")
    node_names: list[str] | None = Field(None, description="Sent when nodeCacheCapable is true")


class FilterResult(Envelope):
    nodes: NodeList | None
    node_names: list[str] | None
    failed_nodes: dict[str, str]
    failed_and_unresolvable_nodes: dict[str, str] = Field(description="Preemption would not help on these")
    error: str


class HostPriority(Envelope):
    host: str
    score: int = Field(ge=0, le=10)


class BindingArgs(Envelope):
    pod_name: str = Field(min_length=1, max_length=253)
    pod_namespace: str = Field("", max_length=253)
    pod_uid: str = Field("", alias="PodUID", max_length=512)
    node: str = Field(min_length=1, max_length=253)


class BindingResult(Envelope):
    error: str


class MetaPod(Envelope):
    uid: str = Field(alias="UID")


class MetaVictims(Envelope):
    pods: list[MetaPod | None] = Field(default_factory=list)
    violations: int = Field(0, alias="NumPDBViolations", ge=0, le=2**31)


class Victims(Envelope):
    pods: list[Any] = Field(default_factory=list, description="core/v1 Pods")
    violations: int = Field(0, alias="NumPDBViolations", ge=0, le=2**31)


class PreemptionArgs(Envelope):
    pod: Json = Field(description="A core/v1 Pod")
    node_name_to_victims: dict[str, Victims | None] | None = None
    node_name_to_meta_victims: dict[str, MetaVictims | None] | None = None


class PreemptionResult(Envelope):
    node_name_to_meta_victims: dict[str, MetaVictims]


class Problem(Envelope):
    error: str


_Args = TypeVar("_Args", bound=Envelope)


def parse(model: type[_Args], body: bytes) -> _Args:
    try:
        sent = decode(body)
    except orjson.JSONDecodeError:
        try:
            sent = orjson.loads(decode_text(body))  # curl sends a fixture just as an editor saved it
        except orjson.JSONDecodeError as error:
            raise InvalidInput(f"the body is not JSON: {error}") from None
    return validated(model, sent)
