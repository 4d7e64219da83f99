import pytest

from tests.harness.in_process.cli import answer


@pytest.fixture
def schedule(saved):
    """The JSON answer for some manifests on a cluster."""
    return lambda cluster, *manifests, flags=(): answer(
        "schedule", "--snapshot", saved(*cluster), *(("-f", saved(*manifests)) if manifests else ()), *flags
    )


@pytest.fixture
def nodes_of(schedule):
    def run(*arguments, **options):
        return {
            each["pod"].partition("/")[2]: each["node"] for each in schedule(*arguments, **options)["pods"]
        }

    return run
