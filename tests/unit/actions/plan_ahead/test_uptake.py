"""When planning ahead pauses, and for how long."""

import pytest

from extender.actions.plan_ahead.uptake import Uptake


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def uptake(clock):
    return Uptake("kube-extender", clock)


def sample(uptake, followed):
    for n in range(100):
        uptake.record(n < followed)


def seconds_of_pause(uptake, clock):
    began = clock.now
    for _ in range(1000):
        if not uptake.is_paused:
            break
        clock.now += 1
        uptake.heard()
    return clock.now - began


@pytest.mark.parametrize(("followed", "pauses"), [(24, True), (25, False)])
def test_it_pauses_when_few_nominations_are_followed(uptake, followed, pauses):
    sample(uptake, followed)

    assert uptake.is_paused == pauses


def test_pauses_grow_until_nominations_are_followed_again(uptake, clock):
    pauses = []
    for followed in (0, 0, 0, 0, 0, 0, 100, 0):
        sample(uptake, followed)
        pauses.append(seconds_of_pause(uptake, clock))

    assert pauses == [30, 60, 120, 240, 480, 600, 0, 30]


@pytest.mark.parametrize(("is_calling", "seconds"), [(False, 1), (True, 30)])
def test_a_plan_that_kube_scheduler_does_not_come_to_is_given_up(uptake, clock, is_calling, seconds):
    clock.now = 11
    if is_calling:
        uptake.heard()

    uptake.check_progress()

    assert seconds_of_pause(uptake, clock) == seconds
