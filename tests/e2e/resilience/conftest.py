from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.e2e.resilience.burst", "tests.e2e.resilience.faults")


@pytest.fixture
def start_replicas(control_plane, certs, api):
    from tests.harness.replicas import ExtenderReplicas

    with ExitStack() as made:
        yield lambda *flags, **options: made.enter_context(
            ExtenderReplicas(control_plane, certs, *flags, **options)
        )


@pytest.fixture
def serving(start_replicas):
    """Starts one extender with these flags, and gives its `ClusterWithExtender`."""
    return lambda *flags: start_replicas(*flags).leader()
