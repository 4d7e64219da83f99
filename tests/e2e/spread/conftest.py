import pytest

from tests.e2e.extender.stack import Stack
from tests.e2e.spread.support import BUILT_IN


@pytest.fixture(scope="module")
def stacks_by_mode(control_plane, certs):
    with (
        Stack(control_plane, certs, "--scheduler-name", BUILT_IN) as advise,
        Stack(control_plane, certs, "--mode=decide") as decide,
    ):
        yield {"advise": advise, "decide": decide}


@pytest.fixture
def stack(request, stacks_by_mode, control_plane):
    """An empty cluster and a synced extender, which advises unless a mode is named indirectly."""
    chosen = stacks_by_mode[getattr(request, "param", "advise")]
    yield chosen.prepare()
    chosen.tidy()
