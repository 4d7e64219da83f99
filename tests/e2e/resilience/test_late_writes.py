"""A bind that is held up on its way must not land on room that has been given to another pod."""

import asyncio
import json
import math
import ssl

import httpx

from tests.harness.builders import capped, node, pod
from tests.harness.in_process.watching import WatchingExtender
from tests.harness.waiting import wait_until

ONE_PER_NODE = capped({"app": "web"}, 1)


async def two_nodes_and_two_rivals():
    rig = WatchingExtender()
    for name in ("left", "right"):
        rig.api.put(node(name))
    pods = [rig.api.put(pod(name, **ONE_PER_NODE)) for name in ("first", "rival")]
    await rig.watch()
    return rig, *pods


def test_a_pod_keeps_its_room_while_an_earlier_bind_may_still_land():
    async def scenario():
        rig, first, rival = await two_nodes_and_two_rivals()
        rig.api.bind_faults.extend(["lost request"] * 6)
        assert await rig.bind(first, "left")

        assert await rig.bind(first, "right")

        rig.api.bind_faults.clear()
        assert "maxPerDomain" in await rig.bind(rival, "left")
        rig.api.put(first)  # a new version, as when kube-scheduler records the failure
        assert await rig.bind(first, "right") == ""
        assert await rig.bind(rival, "left") == ""

    asyncio.run(scenario())


def test_a_bind_that_was_judged_in_an_earlier_term_is_not_sent():
    async def scenario():
        rig, first, _ = await two_nodes_and_two_rivals()
        send = rig.api.bind

        async def send_after_another_replica_has_led(binding, before_sending):
            rig.leadership.term += 1
            await send(binding, before_sending)

        rig.api.bind = send_after_another_replica_has_led

        assert "leader" in await rig.bind(first, "left")
        assert "nodeName" not in rig.api.objects["Pod"]["first"]["spec"]
        assert not rig.cluster.holds.assumed

    asyncio.run(scenario())


def test_a_late_bind_is_void_once_the_pod_has_changed_and_only_then_is_its_room_free(serving, control_plane):
    cluster = serving("--bind-timeout=1")
    extender, api = cluster.extender, cluster.api
    late, rival, _ = cluster.given(pod("late", **ONE_PER_NODE), pod("rival", **ONE_PER_NODE), node("only"))
    extender.filter(late, ["only"])
    cluster.proxy.faults.write_delay = math.inf
    assert "did not confirm" in extender.bind(late, "only")

    reads = cluster.proxy.seen["get", "pods"]
    wait_until(lambda: cluster.proxy.seen["get", "pods"] > reads + 1, "the hold to be verified twice")
    assert extender.filter(rival, ["only"])["NodeNames"] == []

    api.patch("Pod", "late", {"metadata": {"annotations": {"changed": "yes"}}})
    cluster.wait_passes(rival, "only")
    conflicts = binding_conflicts(control_plane)
    cluster.proxy.heal()
    wait_until(lambda: binding_conflicts(control_plane) > conflicts, "the API server to refuse the late bind")
    assert api.placements() == {"late": None, "rival": None}


def binding_conflicts(control_plane):
    token = json.loads(control_plane.kubeconfig.read_text())["users"][0]["user"]["token"]
    tls = ssl.create_default_context(cafile=control_plane.ca_file)
    headers = {"Authorization": f"Bearer {token}"}
    reply = httpx.get(
        f"{control_plane.url}/metrics", headers=headers, verify=tls, trust_env=False, timeout=30
    )
    lines = reply.raise_for_status().text.splitlines()
    wanted = ('apiserver_request_total{code="409"', 'subresource="binding"')
    return sum(float(line.split()[-1]) for line in lines if all(part in line for part in wanted))
