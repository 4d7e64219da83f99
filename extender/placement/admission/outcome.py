"""What admission says of a pod, or of the waiting members of a gang."""

from typing import NamedTuple


class Admission(NamedTuple):
    needed: int = 1  # how many of them must fit at once
    obstacle: str | None = None  # why they may not be tried yet
    retry_at: float | None = None  # by the wall clock, if time alone may lift the obstacle
