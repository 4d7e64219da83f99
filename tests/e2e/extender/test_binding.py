"""Bind against the real Binding subresource, when replies get lost and pods get replaced."""

import math

from tests.harness.builders import gpu_node, pod
from tests.harness.waiting import wait_until


def test_a_bind_whose_reply_was_lost_can_be_repeated_but_not_moved(cluster):
    trainer, *_ = cluster.given(pod("trainer", gpus=1), gpu_node("first"), gpu_node("second"))
    cluster.extender.filter(trainer, ["first", "second"])
    cluster.proxy.faults.watch_delay = math.inf
    cluster.proxy.faults.drop_replies = 1

    cluster.extender.bind(trainer, "first")

    assert cluster.proxy.faults.drop_replies == 0
    assert cluster.api.placements() == {"trainer": "first"}
    assert cluster.extender.bind(trainer, "first") == ""
    assert "first" in cluster.extender.bind(trainer, "second")
    assert cluster.api.placements() == {"trainer": "first"}


def test_a_pod_bound_with_a_lost_reply_keeps_its_gpus(rechecking):
    trainer, rival, _ = rechecking.given(pod("trainer", gpus=8), pod("rival", gpus=8), gpu_node("gpu"))
    rechecking.proxy.faults.watch_delay = math.inf
    rechecking.proxy.faults.drop_replies = 1
    rechecking.extender.filter(trainer, ["gpu"])
    rechecking.extender.filter(rival, ["gpu"])

    rechecking.extender.bind(trainer, "gpu")

    assert rechecking.extender.bind(rival, "gpu") != ""
    assert rechecking.api.placements() == {"trainer": "gpu", "rival": None}


def test_the_scheduler_carries_on_after_a_lost_reply(cluster):
    cluster.given(gpu_node("gpu"), *(pod(f"trainer-{i}", gpus=2) for i in range(4)))
    cluster.proxy.faults.drop_replies = 2
    cluster.start_scheduler()

    cluster.wait_all_bound(4)
    wait_until(lambda: cluster.proxy.faults.drop_replies == 0, "both replies to be dropped")
    cluster.wait_no_holds()


def test_a_pod_recreated_between_filter_and_bind_is_not_bound(rechecking):
    old, _ = rechecking.given(pod("db-0", gpus=8), gpu_node("gpu"))
    assert rechecking.extender.filter(old, ["gpu"])["NodeNames"] == ["gpu"]
    # With the watch held back, only the UID in the Binding can tell the two pods apart.
    rechecking.proxy.faults.watch_delay = math.inf
    rechecking.api.delete("Pod", "db-0")
    new = rechecking.api.create(pod("db-0", gpus=8))

    assert rechecking.extender.bind(old, "gpu") != ""
    assert rechecking.api.placements() == {"db-0": None}

    assert rechecking.extender.filter(new, ["gpu"])["NodeNames"] == ["gpu"]
    assert rechecking.extender.bind(new, "gpu") == ""
    assert rechecking.api.placements() == {"db-0": "gpu"}
