from contextlib import ExitStack, suppress

import pytest

from tests.e2e.teams.support import SCHEDULERS, TeamsCluster
from tests.harness.api import ApiError
from tests.harness.builders import namespace, priority_class


@pytest.fixture(scope="session", autouse=True)
def _namespaces_and_classes(control_plane):
    classes = (priority_class(f"teams-{value}", value) for value in (10, 1000))
    for each in (*map(namespace, ("red", "green", "blue")), *classes):
        with suppress(ApiError):  # another folder's tests may have made it
            control_plane.api.create(each)


@pytest.fixture(params=SCHEDULERS)
def scheduler(request):
    return request.param


@pytest.fixture
def start(control_plane, certs, api, scheduler):
    """Gives a cluster with these objects and this policy, which reclaims, under each kind of scheduler."""
    with ExitStack() as made:

        def start(policy, *objects, more_flags=()):
            flags = *SCHEDULERS[scheduler], "--evict-for", "teams", *more_flags
            cluster = made.enter_context(TeamsCluster(control_plane, certs, *flags, policy=policy))
            cluster.prepare().given(*objects)
            if scheduler == "kube-scheduler":
                cluster.start_scheduler(config=cluster.config() | {"podMaxBackoffSeconds": 1})
            return cluster

        yield start
