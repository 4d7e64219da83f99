"""Durations as people type them, and Kubernetes' timestamps."""

import math
import re
from datetime import UTC, datetime
from typing import Any

# durationpy refuses "5 min" and "1h 30m". pytimeparse2 takes "10" and "1:30", whose unit is a guess.
_SECONDS = {"h": 3600, "ms": 0.001, "m": 60, "s": 1}
_DURATION_PART = re.compile(
    r"(\d{1,9}(?:\.\d{1,9})?)\s*(?:(h)(?:ours?|rs?)?|(ms)|(m)(?:inutes?|ins?)?|(s)(?:econds?|ecs?)?)\s*",
    re.ASCII,
)


def seconds_in(duration: Any) -> float:
    text = str(duration).strip().lower()
    if not text or (text != "0" and _DURATION_PART.sub("", text)):
        raise ValueError("must be a duration such as 90s, 5m or 1h30m")
    return sum(float(number) * _SECONDS["".join(units)] for number, *units in _DURATION_PART.findall(text))


def timestamp(text: str) -> float:
    """Infinite for what has not happened yet, so that its age never reaches a limit."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError, OSError):
        return math.inf


def timestamp_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
