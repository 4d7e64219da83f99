from functools import partial

import pytest

from tests.harness.in_process.extender import NAMES, OBJECTS, InProcessExtender


@pytest.fixture(params=[NAMES, OBJECTS])
def given(request):
    """Makes an `InProcessExtender`, once for each wire form."""
    return partial(InProcessExtender, form=request.param)
