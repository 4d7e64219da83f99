from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite(*(f"tests.resilience.{name}" for name in ("burst", "faults", "scene")))


@pytest.fixture
def new_scene(control_plane, certs, api):
    from tests.e2e.resilience.scene import Scene

    with ExitStack() as made:
        yield lambda *flags, **options: made.enter_context(Scene(control_plane, certs, *flags, **options))


@pytest.fixture
def serving(new_scene):
    """Starts one extender with these flags, and gives its `Stack`."""
    return lambda *flags: new_scene(*flags).leader()
