"""The error for input that a person can mend."""


class InvalidInput(ValueError):
    """The message names the cause and is shown as it is, without a traceback."""


def excerpt(value: object, limit: int = 60) -> str:
    """Quote someone's text for a message: short, on one line, with control characters escaped."""
    text = value if isinstance(value, str) else str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")
