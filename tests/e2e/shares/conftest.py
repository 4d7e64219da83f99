from contextlib import ExitStack

import pytest

from tests.harness.builders import priority_class
from tests.harness.device_plugin import DevicePlugin


@pytest.fixture(scope="session")
def priorities(control_plane):
    classes = [priority_class(f"share-{value}", value) for value in (10, 50, 100)]
    patient = priority_class("share-patient", 100) | {"preemptionPolicy": "Never"}
    control_plane.api.create_all([*classes, patient])


@pytest.fixture
def plugin(api):
    """Fails the test if a pod started under another's lock or overfilled a card."""
    with DevicePlugin(api) as running:
        yield running
        assert running.faults == []


@pytest.fixture
def start_replicas(control_plane, certs, plugin):
    from tests.harness.replicas import ExtenderReplicas

    with ExitStack() as made:
        yield lambda *flags, **options: made.enter_context(
            ExtenderReplicas(control_plane, certs, "--shared-gpus", *flags, **options)
        )


@pytest.fixture
def sharing(start_replicas):
    """Starts an extender with these flags, then kube-scheduler once both can see the objects."""

    def start(objects, *flags, **options):
        replicas = start_replicas(*flags, **options)
        cluster = replicas.leader()
        cluster.given(*objects)
        replicas.start_scheduler()
        return cluster

    return start
