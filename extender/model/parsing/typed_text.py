"""Annotation values as people type or paste them."""

_MAX_DIGITS = 9


def unquoted(text: str) -> str:
    return text.replace("\ufeff", "").strip().strip("\"'\u201c\u201d\u2018\u2019").strip()


def whole_number(text: str) -> int | None:
    digits = text and unquoted(text)
    return int(digits) if digits.isascii() and digits.isdecimal() and len(digits) <= _MAX_DIGITS else None
