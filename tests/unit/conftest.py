from functools import partial

import pytest

from tests.unit.bench import NAMES, OBJECTS, Bench


@pytest.fixture(params=[NAMES, OBJECTS])
def given(request):
    """Makes a Bench, once for each wire form."""
    return partial(Bench, form=request.param)
