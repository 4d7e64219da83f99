"""A slow or throttling API server, and more binds than it should be sent at once."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor

import aiohttp

from extender.kube.client import MAX_CONCURRENT_CALLS
from tests.harness.builders import gpu_node, node, pod
from tests.harness.extender import tls_context
from tests.harness.replicas import binds_sent_by
from tests.harness.waiting import wait_until

NAMES = [f"gpu-{i}" for i in range(25)]


def filtered_pods(cluster, count):
    cluster.given(*map(gpu_node, NAMES))
    pods = cluster.given(*(pod(f"trainer-{i}", gpus=1) for i in range(count)))
    for each in pods:
        cluster.extender.filter(each, NAMES)
    return pods


def bind_at_once(extender, pods):
    """Each reply's `Error`."""

    async def bind_all():
        connector = aiohttp.TCPConnector(ssl=tls_context(extender.certs / "client"), limit=0)
        async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(60)) as session:

            async def bind(number, meta):
                body = {"PodName": meta["name"], "PodUID": meta["uid"], "Node": NAMES[number % len(NAMES)]}
                async with session.post(f"{extender.url}/bind", json=body) as reply:
                    return (await reply.json())["Error"]

            errors = await asyncio.gather(*(bind(n, each["metadata"]) for n, each in enumerate(pods)))
        await asyncio.sleep(0.1)  # for the TLS connections to close
        return errors

    return asyncio.run(bind_all())


def test_parallel_binds_queue_for_the_api_server_and_block_neither_filter_nor_each_other(serving):
    cluster = serving("--bind-timeout=50")
    extender, pods = cluster.extender, filtered_pods(cluster, 200)
    cluster.proxy.faults.write_delay = math.inf

    with ThreadPoolExecutor() as pool:
        errors = pool.submit(bind_at_once, extender, pods)
        wait_until(lambda: extender.metric("holds", state="binding") == 200, "every bind to be under way")
        wait_until(lambda: binds_sent_by(cluster) >= MAX_CONCURRENT_CALLS, "the first writes")
        assert extender.filter(pod("probe"), NAMES)["NodeNames"] == NAMES
        cluster.api.delete("Pod", "trainer-0")
        assert binds_sent_by(cluster) == MAX_CONCURRENT_CALLS
        cluster.proxy.faults.write_delay = 0.1

    assert [bool(error) for error in errors.result()] == [True] + [False] * 199
    assert all(cluster.api.placements().values())
    cluster.wait_no_holds(state="binding")


def test_every_bind_is_answered_while_the_api_server_hangs_and_those_sent_keep_their_room(serving):
    cluster = serving("--bind-timeout=1")
    pods = filtered_pods(cluster, 100)
    cluster.proxy.faults.write_delay = math.inf

    errors = bind_at_once(cluster.extender, pods)

    assert set(errors) == {"the API server did not confirm the bind within 1 s"}
    assert cluster.extender.metric("holds", state="binding") >= binds_sent_by(cluster) > 0


def test_a_throttled_bind_is_sent_again_but_nothing_is_sent_before_retry_after(serving):
    cluster = serving()
    extender, faults = cluster.extender, cluster.proxy.faults
    first, second, third = filtered_pods(cluster, 3)
    faults.throttle = 1
    assert extender.bind(first, NAMES[0]) == ""
    assert binds_sent_by(cluster) == 2

    faults.throttle, faults.retry_after = 1, 60
    assert extender.bind(second, NAMES[0]) != ""
    assert extender.bind(third, NAMES[0]) != ""

    assert binds_sent_by(cluster) == 3
    cluster.wait_no_holds(state="binding")


def test_an_ignorable_extender_cannot_stop_the_stock_binder(serving):
    cluster = serving()
    cluster.given(node("only"))
    config = cluster.config("--ignorable")
    del config["extenders"][0]["filterVerb"]  # so that our refusal comes from bind
    cluster.start_scheduler(config=config)

    assert cluster.place(pod("picky", annotations={"kube-extender.io/gpu-policy": "nonsense"})) == "only"
    assert cluster.extender.metric("binds_total", outcome="refused") == 1
    assert binds_sent_by(cluster) == 0
