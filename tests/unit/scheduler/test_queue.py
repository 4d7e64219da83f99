"""The built-in scheduler's queue, on a clock that the test turns."""

import pytest

from extender.cluster.changes import Change
from extender.scheduler.intake import Intake
from extender.scheduler.queue import MAX_BACKOFF, MAX_UNSCHEDULABLE_SECONDS, State
from tests.harness.builders import node, pod, terminating
from tests.harness.in_process.extender import InProcessExtender


@pytest.fixture
def extender():
    extender = InProcessExtender(node("a"))
    extender.cluster.pending = [Intake(extender.service.engine, {"ours"}, lambda name: True)]
    return extender


@pytest.fixture
def queue(extender):
    return extender.cluster.pending[0].queue


def waiting(name, second=0, **options):
    raw = pod(name, **{"schedulerName": "ours", **options})
    raw["metadata"]["creationTimestamp"] = f"2026-01-01T00:00:{second:02}Z"
    return raw


def drain(queue):
    return [entry.pod_info.pod.name for entry in iter(queue.pop, None)]


def test_pods_are_tried_by_priority_then_age(extender, queue):
    extender.add(
        waiting("new", 9), waiting("old", 1), waiting("urgent", 30, priority=5), waiting("idle", priority=-1)
    )

    assert drain(queue) == ["urgent", "old", "new", "idle"]


def test_pods_that_are_gated_foreign_bound_or_leaving_are_not_tried(extender, queue):
    extender.add(
        waiting("gated", schedulingGates=[{"name": "quota"}]), waiting("foreign", schedulerName="other")
    )
    extender.add(waiting("bound"), waiting("leaving"), waiting("plain"))

    extender.add(waiting("bound", node="a"), terminating(waiting("leaving")))

    assert drain(queue) == ["plain"]
    assert queue.sizes[State.GATED] == 1


def test_backoff_doubles_up_to_a_limit(extender, queue):
    extender.add(waiting("failing"))
    entry, waits = queue.pop(), []
    for _ in range(7):
        queue.back_off(entry)
        assert queue.pop() is None
        waits.append(entry.not_before - extender.now)
        extender.now = entry.not_before
        assert queue.pop() is entry

    assert waits == [0.5, 1, 2, 4, 8, MAX_BACKOFF, MAX_BACKOFF]


def test_only_a_change_that_could_help_wakes_a_pod_and_it_still_serves_its_backoff(extender, queue):
    extender.add(waiting("needs-room"), waiting("needs-a-claim"))
    queue.park(queue.pop(), [Change.POD_LEFT])
    queue.park(queue.pop(), [Change.CATALOG])

    queue.wake([Change.POD_LEFT, Change.POD_PLACED])

    assert drain(queue) == []
    extender.now = MAX_BACKOFF
    assert drain(queue) == ["needs-room"]
    extender.now = MAX_UNSCHEDULABLE_SECONDS
    assert drain(queue) == ["needs-a-claim"]


def test_a_new_label_wakes_a_pod_but_a_new_status_does_not(extender, queue):
    extender.add(waiting("parked"))
    queue.park(queue.pop(), [Change.NODE])

    extender.add(waiting("parked") | {"status": {"phase": "Pending"}})
    assert drain(queue) == []
    extender.add(waiting("parked", labels={"tier": "web"}))
    assert drain(queue) == ["parked"]
