from contextlib import ExitStack

import pytest

from tests.e2e.extender.stack import FULL_NODES, NAMES, Stack, stopped_afterwards
from tests.harness.builders import priority_class

PRIORITIES = {"low": 10, "medium": 100, "urgent": 1000}


@pytest.fixture(scope="session")
def all_stacks(control_plane, certs):
    """Starting an extender costs more than most tests do, so these two are shared."""
    control_plane.api.create_all(priority_class(name, value) for name, value in PRIORITIES.items())
    with (
        Stack(control_plane, certs) as default,
        Stack(control_plane, certs, policy={"recheckStockRules": True}) as rechecking,
    ):
        yield {"default": default, "rechecking": rechecking}


@pytest.fixture(scope="module")
def stacks(all_stacks):
    with stopped_afterwards(*all_stacks.values()):
        yield all_stacks


@pytest.fixture
def stack(request, stacks, control_plane):
    """An empty cluster and a synced extender with the default policy, or the one named indirectly."""
    chosen = stacks[getattr(request, "param", "default")]
    yield chosen.prepare()
    chosen.tidy()


@pytest.fixture
def rechecking(stacks, control_plane):
    """The same, with `recheckStockRules` on."""
    yield stacks["rechecking"].prepare()
    stacks["rechecking"].tidy()


@pytest.fixture
def new_stack(control_plane, certs, api):
    """Makes a stack of the test's own, whose extender is not started yet."""
    with ExitStack() as made:
        yield lambda *flags: made.enter_context(Stack(control_plane, certs, *flags))


@pytest.fixture(params=[NAMES, FULL_NODES], ids=["names", "full-nodes"])
def form(request):
    """The flags of `scheduler-config` for each wire form."""
    return request.param
