"""What a check concludes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Status: TypeAlias = Literal["ok", "warning", "fault", "unchecked"]


@dataclass
class Finding:
    status: Status
    text: str
    mend: str | None = None  # for what is unchecked, how to get it checked


class Unchecked(Exception):
    """Ends a check that cannot get what it needs."""

    def __init__(self, why: str, how: str) -> None:
        super().__init__(why)
        self.finding = Finding("unchecked", why, how)
