from contextlib import ExitStack

import pytest

from tests.harness.builders import priority_class
from tests.harness.cluster import FULL_NODES, NAMES, ClusterWithExtender, stopped_afterwards

PRIORITIES = {"low": 10, "medium": 100, "urgent": 1000}


@pytest.fixture(scope="session")
def all_clusters(control_plane, certs):
    """Starting an extender costs more than most tests do, so these two are shared."""
    control_plane.api.create_all(priority_class(name, value) for name, value in PRIORITIES.items())
    with (
        ClusterWithExtender(control_plane, certs) as default,
        ClusterWithExtender(control_plane, certs, policy={"recheckStockRules": True}) as rechecking,
    ):
        yield {"default": default, "rechecking": rechecking}


@pytest.fixture(scope="module")
def clusters(all_clusters):
    with stopped_afterwards(*all_clusters.values()):
        yield all_clusters


@pytest.fixture
def cluster(request, clusters, control_plane):
    """An empty cluster and a synced extender with the default policy, or the one named indirectly."""
    chosen = clusters[getattr(request, "param", "default")]
    yield chosen.prepare()
    chosen.tidy()


@pytest.fixture
def rechecking(clusters, control_plane):
    """The same, with `recheckStockRules` on."""
    yield clusters["rechecking"].prepare()
    clusters["rechecking"].tidy()


@pytest.fixture
def new_cluster(control_plane, certs, api):
    """Gives the cluster an extender of the test's own, which is not started yet."""
    with ExitStack() as made:
        yield lambda *flags: made.enter_context(ClusterWithExtender(control_plane, certs, *flags))


@pytest.fixture(params=[NAMES, FULL_NODES], ids=["names", "full-nodes"])
def form(request):
    """The flags of `scheduler-config` for each wire form."""
    return request.param
