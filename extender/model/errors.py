"""The error for input that a person can mend."""

from collections.abc import Iterator
from contextlib import contextmanager


class InvalidInput(ValueError):
    """The message names the cause and is shown as it is, without a traceback."""


@contextmanager
def located(where: object) -> Iterator[None]:
    """Puts `where`, such as a file or a flag, in front of the message of an InvalidInput from the block."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{where}: {error}") from None


def excerpt(value: object, limit: int = 60) -> str:
    """Quote someone's text for a message: short, on one line, with control characters escaped."""
    text = value if isinstance(value, str) else str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")
