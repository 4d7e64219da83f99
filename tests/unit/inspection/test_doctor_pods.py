"""When `doctor` takes a scheduler to be missing."""

import pytest

from extender.inspection.doctor.pods import check_pods
from tests.harness.builders import node, pod, with_metadata
from tests.harness.in_process.engine import InProcessEngine

WAITING = pod("waiting", schedulerName="other")
OLD = with_metadata(WAITING, creationTimestamp="2020-01-01T00:00:00Z")
TRIED = {"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}}
EARLIER = pod("earlier", schedulerName="other", node="a")


@pytest.mark.parametrize(
    ("pods", "status"),
    [([WAITING], "fault"), ([OLD | TRIED], "ok"), ([EARLIER, WAITING], "ok"), ([EARLIER, OLD], "warning")],
    ids=["no sign of it", "it has tried", "it may be about to", "it has stopped"],
)
def test_a_scheduler_exists_as_far_as_pods_show_its_work(pods, status):
    engine = InProcessEngine(node("a"), *pods).engine

    assert [each.status for each in check_pods(engine, ["ours"], is_live=True)] == [status]
