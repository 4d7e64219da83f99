"""Long work, written as a generator that yields wherever it can be paused.

Each `yield` gives True once the caller's time is up, and the work should then settle for what it has.
"""

from collections.abc import Generator
from typing import TypeAlias, TypeVar

_Result = TypeVar("_Result")
Steps: TypeAlias = Generator[None, bool | None, _Result]


def complete(steps: Steps[_Result]) -> _Result:
    """With no pause and no deadline, for a caller that keeps nobody waiting."""
    try:
        while True:
            next(steps)
    except StopIteration as done:
        result: _Result = done.value
        return result
