"""Keeping in step with the order in which kube-scheduler takes its pods."""

from extender.actions.plan_ahead.scheduler_queue import QueuedPod, SchedulerQueue
from extender.model.pod.record import read_pod
from tests.harness.builders import pod, with_uid


def queue_of(names):
    queue = SchedulerQueue()
    for arrival, name in enumerate(names):
        raw = with_uid(pod(name))
        queue.add(QueuedPod(read_pod(raw), raw, arrival))
    return queue


def take(queue, name):
    return [each.pod.name for each in queue.take(queue.get(name))]


def test_a_pod_that_is_passed_over_again_and_again_is_given_up():
    queue = queue_of("abcdefg")

    assert [take(queue, name) for name in "bcdef"] == [[], [], [], [], ["a"]]


def test_a_kube_scheduler_that_has_restarted_takes_the_pods_by_name():
    queue = queue_of("gfedcba")

    assert take(queue, "a") == []

    assert "".join(each.pod.name for each in queue.head()) == "bcdefg"
