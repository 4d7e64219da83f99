"""Lists of records that we keep in node annotations, so that they survive a restart."""

from datetime import UTC, datetime
from typing import Generic, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, TypeAdapter, ValidationError

from extender.model.selectors import Labels


class Note(BaseModel):
    model_config = ConfigDict(frozen=True)  # unknown keys are ignored, for the sake of rolling upgrades

    version: Literal[1] = 1
    expires: AwareDatetime

    def holds_at(self, now: float) -> bool:
        return self.expires.timestamp() > now


AnyNote = TypeVar("AnyNote", bound=Note)


class NoteList(Generic[AnyNote]):
    def __init__(self, key: str, codec: TypeAdapter[tuple[AnyNote, ...]]) -> None:
        self.key = key
        self._codec = codec

    def read(self, annotations: Labels) -> tuple[AnyNote, ...]:
        try:
            return self._codec.validate_json(annotations[self.key]) if self.key in annotations else ()
        except ValidationError:
            return ()

    def as_annotation(self, notes: tuple[AnyNote, ...]) -> dict[str, str | None]:
        return {self.key: self._codec.dump_json(notes).decode() if notes else None}


def expiry(until: float) -> datetime:
    return datetime.fromtimestamp(int(until), UTC)
