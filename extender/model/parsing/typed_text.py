"""Text as people type or paste it."""

_MAX_DIGITS = 9


def unquoted(text: str) -> str:
    return text.replace("\ufeff", "").strip().strip("\"'\u201c\u201d\u2018\u2019").strip()


def whole_number(text: str) -> int | None:
    digits = text and unquoted(text)
    return int(digits) if digits.isascii() and digits.isdecimal() and len(digits) <= _MAX_DIGITS else None


def printable(text: str) -> str:
    return (
        text
        if text.isprintable()
        else "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    )
