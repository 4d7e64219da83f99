"""List and watch, step by step against a scripted API server."""

import asyncio
import pickle

from extender.cluster.state import Cluster
from extender.kube.client import KubeClient
from extender.kube.credentials import load_configuration
from extender.kube.informer import FIRST_BACKOFF, MAX_BACKOFF, Informer
from extender.kube.kinds import PODS
from extender.model.parsing.stand_ins import SET_ASIDE
from extender.telemetry.metrics import Metrics
from tests.harness.builders import container, pod

BOOKMARK = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "42"}}}


def run(mock, directory, steps):
    """The cluster state after so many lists and watches, and the pauses taken between them."""
    cluster, pauses = Cluster(), []

    async def sleep(seconds):
        pauses.append(seconds)

    async def take_steps():
        client = KubeClient(await load_configuration(mock.kubeconfig(directory)), None, Metrics())
        informer = Informer(client, PODS, cluster, Metrics(), 600, sleep)
        try:
            for _ in range(steps):
                await informer.step()
        finally:
            await client.close()

    asyncio.run(take_steps())
    return cluster, pauses


def test_a_list_is_paged_and_keeps_no_environment_blocks(mock, tmp_path):
    fat = container() | {"env": [{"name": "BALLAST", "value": "x" * 2000}]}
    mock.objects["pods"] = [pod(f"p{n}", node="n", containers=[fat]) for n in range(1200)]
    cluster, _ = run(mock, tmp_path, 1)

    assert len(cluster.pods) == 1200
    assert len(mock.lists_of("pods")) >= 3
    kept = pickle.dumps(cluster.pods)
    assert b"BALLAST" not in kept
    assert len(kept) < 1200 * 300


def test_an_unreadable_pod_does_not_hide_the_others(mock, tmp_path):
    mock.objects["pods"] = [pod("odd", cpu="lots"), pod("fine")]
    kept = run(mock, tmp_path, 1)[0].pods.values()
    assert {each.name: SET_ASIDE in each.demand for each in kept} == {"odd": True, "fine": False}


def test_backoff_doubles_with_jitter_up_to_a_limit_and_starts_over_after_an_event(mock, tmp_path):
    mock.play("pods", *[500] * 9, [BOOKMARK])
    _, pauses = run(mock, tmp_path, 11)

    ceilings = [min(FIRST_BACKOFF * 2**n, MAX_BACKOFF) for n in range(9)] + [FIRST_BACKOFF]
    assert all(top / 2 <= pause <= top for pause, top in zip(pauses, ceilings, strict=True))
    assert len(set(pauses)) == len(pauses)
    assert len(mock.lists_of("pods")) == 1


def test_retry_after_is_obeyed(mock, tmp_path):
    mock.play("pods", 429)
    assert run(mock, tmp_path, 2)[1] == [17]


def test_a_watch_resumes_from_its_last_bookmark(mock, tmp_path):
    mock.play("pods", [BOOKMARK], [])
    run(mock, tmp_path, 3)
    assert [seen.query["resourceVersion"] for seen in mock.seen[1:]] == ["10", "42"]
