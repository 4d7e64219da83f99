"""What preempt answers for a pod whose room we have nominated to others."""

import pytest

from tests.harness.builders import gpu_node, gpu_nodes, pod
from tests.harness.in_process.plan_ahead import InProcessPlanAhead

TRIED = {"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}}
OFFER = {"busy": ["victim"]}
GRANTED = {"busy": (["victim"], 0)}


def blocked(*more, gpus=8, priority=0):
    """The pod `retried`, and a nominee on the only node that it could have with no or few victims."""
    victim = pod("victim", gpus=8, node="busy", priority=-1)
    retried = pod("retried", gpus=gpus, priority=priority) | TRIED
    extender = InProcessPlanAhead(
        *gpu_nodes(["free", "busy"]), victim, *more, retried, pod("nominee", gpus=4)
    )
    assert extender.wait().nominations() == {"nominee": "free"}
    return extender, retried


def test_it_gets_no_victims_but_the_room_for_a_while():
    extender, retried = blocked()

    assert extender.preempt(retried, OFFER) == {}

    assert (extender.nominations(), extender.planned()) == ({}, {"retried": "free"})
    assert extender.offered("nominee", ["free"]) == []
    assert extender.wait(32).planned() == {}


def test_so_it_does_if_kube_scheduler_still_sees_a_withdrawn_nomination():
    extender, retried = blocked()
    extender.add(
        extender.api.objects["Pod", "nominee"] | {"status": {"nominatedNodeName": "free"} | TRIED["status"]}
    )
    assert extender.wait(0.5).nominations() == {}

    assert extender.preempt(retried, OFFER) == {}


def test_so_it_does_if_the_nomination_keeps_it_from_a_lesser_victim():
    extender, retried = blocked(pod("lesser", gpus=1, node="free", priority=-5))

    assert extender.preempt(retried, OFFER) == {}
    assert extender.nominations() == {}


@pytest.mark.parametrize("case", ["it outranks the nominee", "the node is no use to it"])
def test_otherwise_it_preempts_at_once(case):
    is_urgent = case == "it outranks the nominee"
    extender, retried = blocked(priority=10 if is_urgent else 0)
    if not is_urgent:
        extender.add(gpu_node("free", gpus=4))

    assert extender.preempt(retried, OFFER) == GRANTED
    assert extender.nominations() == {"nominee": "free"}
