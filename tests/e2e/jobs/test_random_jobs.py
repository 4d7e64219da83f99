"""A seeded mix of gangs and single pods on a small cluster."""

import random
import time

import pytest

from tests.e2e.jobs.support import BEHIND, HOLD_SOON
from tests.harness.builders import gang, gpu_nodes, pod

NODES = "abcd"
SHAPES = [(1, 1)] * 6 + [
    (1, 2),
    (1, 4),
    (1, 8),
    (2, 8),
    (3, 8),
    (4, 8),
    (3, 4),
    (6, 2),
]  # pods, and GPUs each
TICK_SECONDS = 0.05


@pytest.mark.parametrize("seed", [2, *(pytest.param(n, marks=pytest.mark.long) for n in (1, *range(3, 9)))])
def test_every_job_that_fits_the_empty_cluster_starts_whole_in_the_end(start, seed):
    dice = random.Random(seed)
    flags = BEHIND if seed % 2 else (*BEHIND, "--plan-ahead")
    cluster = start(*gpu_nodes(NODES), *gang("impossible", 5), flags=flags, policy=HOLD_SOON)
    shapes = {f"job{n}": dice.choice(SHAPES) for n in range(30)}
    pods = [
        each
        for job, (size, gpus) in shapes.items()
        for each in (gang(job, size, gpus=gpus) if size > 1 else [pod(f"{job}-0", gpus=gpus)])
    ]
    order = sorted(range(len(pods)), key=lambda position: position + dice.uniform(0, 8))  # gangs interleave
    coming, ends_at = [pods[position] for position in order], {}

    for tick in range(2400):
        if coming:
            cluster.api.create(coming.pop(0))
        bound = cluster.bound()
        for job, (size, _) in list(shapes.items()):
            members = [name for name in bound if name.startswith(f"{job}-")]
            # A job that is bound in part never ends, as a real one would not.
            if len(members) == size and ends_at.setdefault(job, tick + dice.randrange(1, 12)) <= tick:
                cluster.end(*members)
                del shapes[job]
        if not shapes:
            break
        time.sleep(TICK_SECONDS)

    assert not shapes, cluster.state()
    assert cluster.bound() == {}
