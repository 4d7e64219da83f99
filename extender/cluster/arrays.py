"""Names for the numpy arrays that hold one value per node."""

from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
# Positions in the node table's columns.
Slots: TypeAlias = NDArray[np.int64]

_Scalar = TypeVar("_Scalar", bound=np.generic)


def zeros(size: int) -> Ints:
    return np.zeros(size, dtype=np.int64)


def grown(column: NDArray[_Scalar], size: int) -> NDArray[_Scalar]:
    larger = np.zeros(size, dtype=column.dtype)
    larger[: len(column)] = column
    return larger
