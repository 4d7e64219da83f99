"""A bind that is delayed keeps its room, and is not sent once another replica has led."""

import asyncio

from tests.harness.builders import capped, node, pod
from tests.harness.in_process.watching import WatchingExtender

ONE_PER_NODE = capped({"app": "web"}, 1)


async def two_nodes_and_two_rivals():
    extender = WatchingExtender()
    for name in ("left", "right"):
        extender.api.put(node(name))
    pods = [extender.api.put(pod(name, **ONE_PER_NODE)) for name in ("first", "rival")]
    await extender.watch()
    return extender, *pods


def test_a_pod_keeps_its_room_while_an_earlier_bind_may_still_land():
    async def scenario():
        extender, first, rival = await two_nodes_and_two_rivals()
        extender.api.bind_faults.extend(["lost request"] * 6)
        assert await extender.bind(first, "left")

        assert await extender.bind(first, "right")

        extender.api.bind_faults.clear()
        assert "maxPerDomain" in await extender.bind(rival, "left")
        extender.api.put(first)  # a new version, as when kube-scheduler records the failure
        assert await extender.bind(first, "right") == ""
        assert await extender.bind(rival, "left") == ""

    asyncio.run(scenario())


def test_a_bind_that_was_checked_in_an_earlier_term_is_not_sent():
    async def scenario():
        extender, first, _ = await two_nodes_and_two_rivals()
        send = extender.api.bind

        async def send_after_another_replica_has_led(binding, before_sending):
            extender.leadership.term += 1
            await send(binding, before_sending)

        extender.api.bind = send_after_another_replica_has_led

        assert "leader" in await extender.bind(first, "left")
        assert "nodeName" not in extender.api.objects["Pod"]["first"]["spec"]
        assert not extender.cluster.holds.assumed

    asyncio.run(scenario())
