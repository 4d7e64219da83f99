"""Lists of records that we keep in node annotations, so that they survive a restart."""

import contextlib
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, TypeAdapter, ValidationError

from extender.model.selectors import Labels

_ENTRIES = TypeAdapter(list[Any])


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)  # unknown keys are ignored, for the sake of rolling upgrades

    version: Literal[1] = 1
    expires: AwareDatetime

    def holds_at(self, now: float) -> bool:
        return self.expires.timestamp() > now


AnyRecord = TypeVar("AnyRecord", bound=Record)


class RecordList(Generic[AnyRecord]):
    def __init__(self, key: str, kind: type[AnyRecord]) -> None:
        self.key = key
        self.kind = kind

    def read(self, annotations: Labels) -> tuple[AnyRecord, ...]:
        """An entry that cannot be read costs only itself."""
        records = []
        for entry in self._entries(annotations):
            with contextlib.suppress(ValidationError):
                records.append(self.kind.model_validate(entry))
        return tuple(records)

    def as_annotation(
        self, records: tuple[AnyRecord, ...], over: Labels | None = None
    ) -> dict[str, str | None]:
        """Of the annotations that it is written `over`, the entries of a later release are kept."""
        later = [
            each
            for each in self._entries(over or {})
            if isinstance(each, dict) and isinstance(each.get("version"), int) and each["version"] > 1
        ]
        entries = [*(record.model_dump(mode="json") for record in records), *later]
        return {self.key: _ENTRIES.dump_json(entries).decode() if entries else None}

    def _entries(self, annotations: Labels) -> list[Any]:
        try:
            return _ENTRIES.validate_json(annotations[self.key]) if self.key in annotations else []
        except ValidationError:
            return []


def expiry(until: float) -> datetime:
    return datetime.fromtimestamp(int(until), UTC)
