"""What a comparison found."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    cases: int = 0
    counts: Counter = field(default_factory=Counter)
    disagreements: list = field(default_factory=list)
