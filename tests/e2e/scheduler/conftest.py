from contextlib import ExitStack

import pytest

from tests.e2e.scheduler.support import POD_GROUPS, PRIORITIES, SCHEDULING
from tests.harness.builders import priority_class
from tests.harness.cluster import ClusterWithExtender, stopped_afterwards
from tests.harness.waiting import wait_until


@pytest.fixture(scope="session")
def session_cluster(control_plane, certs):
    api = control_plane.api
    api.create_all([POD_GROUPS, *(priority_class(f"priority-{value}", value) for value in PRIORITIES)])
    wait_until(lambda: api.answers("/apis/scheduling.x-k8s.io/v1alpha1/podgroups"), "PodGroups to be served")
    with ClusterWithExtender(control_plane, certs, *SCHEDULING) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def shared_cluster(session_cluster):
    with stopped_afterwards(session_cluster):
        yield session_cluster


@pytest.fixture
def cluster(shared_cluster, control_plane):
    """An empty cluster with the built-in scheduler and no kube-scheduler."""
    yield shared_cluster.prepare()
    shared_cluster.tidy()


@pytest.fixture
def own_cluster(shared_cluster, control_plane, certs, api):
    """Starts an extender with other flags. The shared one is stopped, or it would take the pods."""
    shared_cluster.extender.process.kill()
    with ExitStack() as made:
        yield lambda *flags: made.enter_context(ClusterWithExtender(control_plane, certs, *flags)).prepare()
