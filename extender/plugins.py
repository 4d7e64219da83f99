"""The public interface for rules and scores of your own. docs/plugins.md has an example."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["Nodes", "Pod", "Rule", "Score"]


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    requests: Mapping[str, int]  # millicores for cpu, whole units for the rest
    priority: int


class Nodes(Protocol):
    """The candidates. Every answer has one entry for each, in the same order."""

    def __len__(self) -> int: ...

    def names(self) -> Sequence[str]: ...

    def label(self, key: str) -> NDArray[np.object_]:
        """None where the node lacks it."""

    def allocatable(self, resource: str) -> NDArray[np.int64]: ...

    def requested(self, resource: str) -> NDArray[np.int64]: ...


@dataclass(frozen=True)
class Rule:
    reason: str
    refuses: Callable[[Pod, Nodes], ArrayLike | None]  # true for each node refused; None refuses none
    curable: bool = False  # whether removing pods from the node could help


@dataclass(frozen=True)
class Score:
    points: Callable[[Pod, Nodes], ArrayLike | None]  # 0 to 100 for each node; None has no opinion
    weight: float = 1
