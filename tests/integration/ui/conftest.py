import contextlib

import pytest

from tests.harness.browser import running_ui


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    with running_ui(tmp_path_factory.mktemp("ui") / "ui.log", "--sample") as process:
        yield process.url


@pytest.fixture
def ui(saved):
    """Starts the web view on a snapshot of some objects."""
    with contextlib.ExitStack() as stack:

        def start(*objects, policy=None):
            snapshot, config = saved(*objects), saved({"kind": "Policy", **(policy or {})})
            flags = "--snapshot", snapshot, "--config", config
            return stack.enter_context(running_ui(snapshot.with_suffix(".log"), *flags))

        yield start
