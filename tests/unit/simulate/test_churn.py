"""Waiting and leaving."""

import pytest

from extender.model.policy import Policy
from extender.simulate.churn import Visit, churn
from extender.simulate.study import PLACERS
from extender.simulate.workload import Machine, PodType, Request, Workload
from tests.unit.simulate.support import printed, report, write_trace

HALF, ONE, TWO = PodType(1, 1, 1, 500), PodType(1, 1, 1, 1000), PodType(1, 1, 2, 1000)


@pytest.mark.parametrize("policy", PLACERS)
def test_the_oldest_pod_that_fits_takes_the_room_that_another_leaves(policy):
    workload = Workload([Machine("n", 100, 100, 2, "T4")], [Request("p", each) for each in (HALF, ONE, TWO)])
    script = [
        (0, 100, ONE),
        (0, 120, ONE),
        (70, 500, TWO),  # passed by the next two, then starts at 130
        (80, 10, ONE),  # starts at 100
        (90, 20, HALF),  # starts at 110
        (200, 10, HALF),  # still waits at 240
    ]
    visits = [
        Visit(time, number, lifetime, pod_type) for number, (time, lifetime, pod_type) in enumerate(script)
    ]

    result = churn(workload, visits, PLACERS[policy](workload, Policy(), 0), lambda done: None)

    assert result.waits == [(TWO, 60, True), (ONE, 20, True), (HALF, 20, True), (HALF, 40, False)]


def test_waits_are_reported_by_size_and_grow_with_the_load(tmp_path):
    nodes = [(f"n{number}", 100, 100, 4, "T4") for number in range(30)]
    pods = [("share", 1, 1, 1, 500, ""), ("four", 1, 1, 4, 1000, ""), ("never", 1, 1, 8, 1000, "")]
    flags = (*write_trace(tmp_path, nodes, pods), "--churn", "--policies", "best-fit")

    light, heavy = (report(*flags, "--load", load)["policies"]["best-fit"] for load in (40, 150))

    assert list(light["waits"]) == ["share", "4 GPUs"]
    assert light["allocated"] == pytest.approx(40, abs=8)
    assert light["waits"]["4 GPUs"]["mean_minutes"] == 0
    assert heavy["waits"]["4 GPUs"]["mean_minutes"] > 10 + heavy["waits"]["share"]["mean_minutes"]
    assert heavy["waits"]["4 GPUs"]["still_waiting"] > 0
    assert "4 GPUs" in printed(*flags)
