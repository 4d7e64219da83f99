"""What actions need from a cluster, live or from a file, and the ways in which it can fail."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from extender.kube.kinds import Kind
from extender.model.parsing.documents import Json


class ApiError(Exception):
    """The API server refused, so nothing was changed."""


class NotFound(ApiError):
    pass


class Forbidden(ApiError):
    pass


class Conflict(ApiError):
    pass


class Expired(ApiError):
    """The resource version is no longer served. Routine: list again."""


class TooManyRequests(ApiError):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class NoAnswer(ApiError):
    """A timeout, a broken connection or a server fault. Unlike the others, a write may have gone through."""


class Binding(NamedTuple):
    namespace: str
    name: str
    uid: str
    node: str
    resource_version: str = ""
    annotations: Mapping[str, str] | None = None  # the API server copies these to the pod in the same write


class Api(Protocol):
    async def read(self, kind: Kind, name: str, namespace: str = "") -> Json: ...

    async def bind(self, binding: Binding, before_sending: Callable[[], None]) -> None:
        """Raises Conflict if the pod is bound already, or is not the UID or version named.

        `before_sending` runs after any wait for a turn, and may raise to call the write off.
        """

    async def patch(self, kind: Kind, name: str, namespace: str, changes: Json) -> Json:
        """A JSON merge patch."""


def is_at_least(version: str, other: str) -> bool:
    """Resource versions of one kind are rising integers. False if either is anything else."""
    digits = version.isascii() and version.isdecimal() and other.isascii() and other.isdecimal()
    return digits and (len(version), version) >= (len(other), other)
