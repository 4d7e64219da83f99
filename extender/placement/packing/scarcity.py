"""How short the cluster is of room for each kind of GPU request: a restriction and a size."""

from typing import NamedTuple

import numpy as np

from extender.cluster.arrays import Floats, Mask

# A kind weighs (free GPUs / those that it could use) to this power. At 1, all the room that is left for it
# would be worth the same however little there was. Above 1, that room gains in worth as it runs out.
_SCARCITY_EXPONENT = 1.5


class Supply(NamedTuple):
    admits: Mask  # per restriction and node class
    fits: Mask  # per size and node class, on an empty node
    usable: Floats  # per restriction and size: the free GPUs that such a pod could use
    free: Floats  # per restriction: the free GPUs on the nodes that it accepts
    unrestricted: list[int]  # per restriction: the row of the one that accepts any node with its resource


def class_weights(supply: Supply, popularity: Floats, held: Floats) -> Floats:
    """Per node class and size. `popularity` and `held`, in GPUs, are per restriction and size.

    A restriction counts only as far as its pods are likely to run out of room. Say they hold a tenth of the
    GPUs in use, and 200 are free. They can be expected to want 20 more. If they could use 80, a quarter of
    their weight goes to the nodes that they accept, and the rest to all nodes alike.
    """
    unrestricted = supply.unrestricted
    free = supply.free[unrestricted, None]
    confined = _subsets(supply.admits) @ held.sum(axis=1, keepdims=True)
    expected = free * confined / np.maximum(confined[unrestricted], 1e-9)
    binding = np.minimum(expected / supply.usable, 1)
    weights = popularity * (free / supply.usable) ** _SCARCITY_EXPONENT
    relaxed = popularity * (free / supply.usable[unrestricted]) ** _SCARCITY_EXPONENT
    by_class: Floats = supply.admits.T @ (weights * binding)
    by_class += supply.admits[unrestricted].T @ (relaxed * (1 - binding))
    return by_class


def class_pressure(supply: Supply, held: Floats) -> Floats:
    """Per node class: the GPUs held by pods that need such nodes, for each one that is left for them.

    A pod needs some nodes if it accepts no others, or is too large for the others. Eight such pods with 56
    GPUs left for them make 1/7. Where several kinds need a class, the hardest pressed one counts.
    """
    confined = _subsets(supply.admits) @ held @ _subsets(supply.fits).T
    rows, columns = held.nonzero()
    hosts = supply.admits[rows] & supply.fits[columns]
    is_confined = (hosts != supply.admits[supply.unrestricted][rows]).any(axis=1)
    by_kind = (confined / supply.usable)[rows, columns] * is_confined
    pressure: Floats = (hosts * by_kind[:, None]).max(axis=0, initial=0)
    return pressure


def _subsets(sets: Mask) -> Floats:
    """1 at [a, b] if row b has no member that row a lacks."""
    members = sets.astype(np.float64)
    subsets: Floats = ((1 - members) @ members.T == 0).astype(np.float64)
    return subsets
