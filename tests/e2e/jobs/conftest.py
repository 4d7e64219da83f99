from contextlib import ExitStack, suppress

import pytest

from tests.e2e.jobs.support import BEHIND, JobsCluster
from tests.harness.api import ApiError
from tests.harness.builders import HOSTNAME, priority_class


@pytest.fixture(scope="session", autouse=True)
def _urgent_class(control_plane):
    with suppress(ApiError):  # another folder's tests may have made it
        control_plane.api.create(priority_class("jobs-urgent", 1000))


@pytest.fixture
def start(control_plane, certs, api):
    """Gives a cluster with these objects, an extender with these flags and policy, and kube-scheduler."""
    with ExitStack() as made:

        def start(*objects, flags=BEHIND, policy=None, config=(), forbidden=()):
            cluster = made.enter_context(JobsCluster(control_plane, certs, *flags, policy=policy))
            cluster.proxy.faults.forbidden = forbidden
            cluster.prepare().given(*objects)
            if config is not None:
                cluster.start_scheduler(*config)
            return cluster

        yield start


@pytest.fixture
def volume_on(control_plane, api):
    def create(node):
        where = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}
        size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        volume = {
            "capacity": {"storage": "1Gi"},
            "local": {"path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [where]}},
        }
        api.create({"kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": size | volume})
        claim = {"volumeName": "data", "resources": {"requests": {"storage": "1Gi"}}}
        metadata = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        api.create({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": size | claim})

    yield create
    control_plane.reset(("persistentvolumeclaims", "persistentvolumes"))
