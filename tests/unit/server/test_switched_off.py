"""Filter, bind and preempt agree about a pod that needs a shared card, whatever the enforcement."""

import asyncio
import json
import time

import pytest

from extender.model.node_annotations.record_list import expiry
from extender.model.node_annotations.reservations import RESERVATIONS, Reservation
from extender.model.pod.record import read_pod
from extender.model.policy import Policy
from tests.harness.builders import pod
from tests.harness.in_process.watching import WatchingExtender
from tests.harness.share_builders import share_pod, shared_node, tenant

every_enforcement = pytest.mark.parametrize("enforcement", ["active", "shadow", "passThrough"])


async def ask(extender, verb, **body):
    status, reply = await extender.post(verb, json.dumps(body).encode())
    assert status == 200
    return reply


@every_enforcement
def test_a_reserved_card_is_kept_by_both_verbs_or_by_neither(enforcement):
    async def story():
        extender = WatchingExtender(Policy(enforcement=enforcement), shared_gpus=True)
        owner, rival = (extender.api.put(share_pod(name, 16000)) for name in ("owner", "rival"))
        reservation = Reservation(
            uid=read_pod(owner).uid,
            priority=0,
            expires=expiry(time.time() + 600),
            requests={},
            cards=[{"id": "a-0", "memory": 16000, "cores": 0, "containers": 1}],
        )
        extender.api.put(shared_node("a", annotations=RESERVATIONS.as_annotation((reservation,))))
        await extender.watch()
        passed = (await ask(extender, "filter", Pod=rival, NodeNames=["a"]))["NodeNames"]
        binding = {"PodName": "rival", "PodNamespace": "default", "PodUID": read_pod(rival).uid, "Node": "a"}
        return bool(passed), not (await ask(extender, "bind", **binding))["Error"]

    assert asyncio.run(story()) == (enforcement != "active",) * 2


@every_enforcement
@pytest.mark.parametrize(("card_holder_goes", "kept"), [(False, []), (True, ["a"])])
def test_nobody_is_preempted_on_a_node_whose_card_stays_full(enforcement, card_holder_goes, kept):
    async def story():
        extender = WatchingExtender(Policy(enforcement=enforcement), shared_gpus=True)
        extender.api.put(shared_node("a"))
        holder = extender.api.put(tenant("holder", "a-0", 16000, priority=0 if card_holder_goes else 100))
        other, urgent = (
            extender.api.put(pod("other", node="a")),
            extender.api.put(share_pod("urgent", 8000, priority=9)),
        )
        await extender.watch()
        victims = {"a": {"Pods": [{"UID": read_pod(holder if card_holder_goes else other).uid}]}}
        return list(
            (await ask(extender, "preempt", Pod=urgent, NodeNameToMetaVictims=victims))[
                "NodeNameToMetaVictims"
            ]
        )

    assert asyncio.run(story()) == kept
