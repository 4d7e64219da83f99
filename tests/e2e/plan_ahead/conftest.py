from contextlib import ExitStack, suppress

import pytest

from tests.e2e.plan_ahead.support import FLAGS, PlanningCluster
from tests.harness.api import ApiError
from tests.harness.builders import priority_class


@pytest.fixture(scope="session", autouse=True)
def _priority_classes(control_plane):
    polite = priority_class("ahead-polite", 0) | {"preemptionPolicy": "Never"}
    for each in (priority_class("ahead-urgent", 1000), priority_class("ahead-low", -10), polite):
        with suppress(ApiError):
            control_plane.api.create(each)


@pytest.fixture
def start(control_plane, certs, api):
    """Gives a cluster with these objects and an extender that plans ahead. No kube-scheduler runs yet."""
    if control_plane.tools.version == "1.32":
        pytest.skip("kube-scheduler 1.32 does not retry a pod that a nomination has turned away")
    with ExitStack() as made:

        def start(*objects, flags=FLAGS, policy=None):
            cluster = made.enter_context(PlanningCluster(control_plane, certs, *flags, policy=policy))
            cluster.prepare().given(*objects)
            return cluster

        yield start
