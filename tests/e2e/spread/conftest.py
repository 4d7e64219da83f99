import pytest

from tests.harness.builders import BUILT_IN
from tests.harness.cluster import ClusterWithExtender


@pytest.fixture(scope="module")
def clusters_by_mode(control_plane, certs):
    with (
        ClusterWithExtender(control_plane, certs, "--scheduler-name", BUILT_IN) as advise,
        ClusterWithExtender(control_plane, certs, "--mode=decide") as decide,
    ):
        yield {"advise": advise, "decide": decide}


@pytest.fixture
def cluster(request, clusters_by_mode, control_plane):
    """An empty cluster and a synced extender, which advises unless a mode is named indirectly."""
    chosen = clusters_by_mode[getattr(request, "param", "advise")]
    yield chosen.prepare()
    chosen.tidy()
