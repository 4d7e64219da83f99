"""The rebalancer under a team's cap."""

import pytest

from tests.harness.builders import gpu_nodes, pod, replicas
from tests.harness.in_process.planner import InProcessPlanner, evicted
from tests.harness.team_builders import team, teams
from tests.unit.rebalance.defragment_support import defragment


@pytest.mark.parametrize(
    ("listed", "moves"),
    [
        (team("default", cap=2), 1),
        (team("default", cap=1), 0),  # the replacement could not start
        (team("large", cap=7), 0),  # nor could the pod that it makes room for
    ],
)
def test_a_pod_is_moved_only_if_no_cap_makes_that_useless(listed, moves):
    objects = (
        *gpu_nodes("ab", card="H100"),
        *replicas("serve", "ab", gpus=1),
        pod("big", gpus=8, namespace="large"),
    )
    assert len(evicted(InProcessPlanner(*objects, config=teams(listed)).plan(defragment()))) == moves
