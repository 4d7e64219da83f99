"""A LeaderWorkerSet's leader, whose workers may only be created once it runs."""

import time

import pytest

from extender.model.parsing.times import timestamp_text
from tests.harness.builders import BUILT_IN, LWS, node, pod
from tests.harness.in_process.scheduler import InProcessScheduler
from tests.unit.placement.test_cycle import run


def member(index, age=None):
    labels = {f"{LWS}/name": "llm", f"{LWS}/group-index": "0", f"{LWS}/worker-index": str(index)}
    built = pod(f"llm-{index}", labels=labels, annotations={f"{LWS}/size": "2"}, schedulerName=BUILT_IN)
    if age is not None:
        built["metadata"]["creationTimestamp"] = timestamp_text(time.time() - age)
    return built


@pytest.mark.parametrize(
    ("index", "age", "goes"), [(0, 60, True), (0, None, True), (0, 0, False), (1, 60, False)]
)
def test_the_what_if_and_the_scheduler_agree_on_who_goes_alone(index, age, goes):
    live, alone = InProcessScheduler(node("a")), member(index, age)
    live.plans_after(lambda: live.create(alone))

    (outcome,) = run([node("a")], alone).values()
    assert outcome == (("a", []) if goes else 'waiting until pod group "llm" has 2 pods; it has 1')
    assert bool(live.bound) == goes


def test_a_young_leader_is_tried_again_when_it_is_old_enough():
    live = InProcessScheduler(node("a"))
    live.plans_after(lambda: live.create(member(0, age=0)))
    live.cluster.wall_clock = lambda: time.time() + 11
    live.plans_after()

    assert live.bound == {"llm-0": "a"}
