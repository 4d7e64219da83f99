from contextlib import ExitStack, suppress

import pytest

from tests.e2e.jobs.support import BEHIND, JobsCluster
from tests.harness.api import ApiError
from tests.harness.builders import priority_class


@pytest.fixture(scope="session", autouse=True)
def _urgent_class(control_plane):
    with suppress(ApiError):  # another folder's tests may have made it
        control_plane.api.create(priority_class("jobs-urgent", 1000))


@pytest.fixture
def start(control_plane, certs, api):
    """Gives a cluster with these objects, an extender with these flags and policy, and kube-scheduler."""
    with ExitStack() as made:

        def start(*objects, flags=BEHIND, policy=None, config=()):
            cluster = made.enter_context(JobsCluster(control_plane, certs, *flags, policy=policy)).prepare()
            cluster.given(*objects)
            if config is not None:
                cluster.start_scheduler(*config)
            return cluster

        yield start
