"""No valid object ends the process, makes a verb fail, or keeps an ordinary pod from another node."""

import logging

import pytest

from tests.integration.extremes import objects, trial
from tests.integration.extremes.reading import WAYS, read
from tests.integration.extremes.steps import lines_run

SEEDS = 40


@pytest.fixture(autouse=True)
def no_fault_is_logged(caplog):
    """A fault in a verb or a loop becomes an ordinary reply, so only the log shows it."""
    yield
    assert [each.exc_text for each in caplog.get_records("call") if each.levelno >= logging.ERROR] == []


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_generated_object_harms_nothing_else(seed):
    trial.run(trial.generated(seed), recheck=seed % 2 == 0)


@pytest.mark.parametrize(("kind", "grow"), WAYS, ids=lambda each: getattr(each, "__name__", each))
def test_reading_four_times_as_much_takes_four_times_the_steps_at_most(kind, grow):
    small, large = (objects.grown(kind, grow, size) for size in (100, 400))
    read(small), read(large)  # so that both find the same in the caches
    assert lines_run(lambda: read(large)) <= 4.5 * lines_run(lambda: read(small))


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        *(("Pod", key) for key in objects.POD_ANNOTATIONS),
        *(("Node", key) for key in objects.NODE_ANNOTATIONS),
    ],
)
def test_the_longest_annotation_is_read(kind, key):
    """Steps inside a regular expression cannot be counted. One that is quadratic would outlast the test."""
    for unit in objects.UNITS:
        cluster = read(objects.annotated(kind, key, unit))
        assert len(cluster.pods if kind == "Pod" else list(cluster.nodes)) == 1


@pytest.mark.parametrize("kind", ["Pod", "Node"])
@pytest.mark.parametrize("depth", [300, 999, 9000], ids=["to encode", "to compare", "to decode"])
def test_an_object_may_be_nested_too_deeply(kind, depth):
    trial.run(objects.grown(kind, objects.nested_fields, depth))
