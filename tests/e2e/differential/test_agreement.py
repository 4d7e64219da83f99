"""The first few seeds of `python -m benchmarks.agreement`."""

import pytest

from tests.e2e.differential import filters, scores
from tests.e2e.differential.older_releases import why_score_differs
from tests.e2e.differential.upstream import Upstream
from tests.harness.control_plane import ControlPlane


@pytest.fixture(scope="module")
def upstream(tools, tmp_path_factory):
    with ControlPlane(tools, tmp_path_factory.mktemp("differential")) as plane:
        yield Upstream(plane)


@pytest.fixture(scope="module")
def scored(upstream):
    return scores.compare(upstream, range(2))


def test_the_same_nodes_pass_our_filters_and_kube_schedulers(upstream):
    tally = filters.compare(upstream, range(5))
    assert tally.disagreements == []
    assert tally.counts[filters.MIXED] >= tally.cases / 2
    assert [cause for cause in filters.CAUSES if not tally.counts[cause]] == []


@pytest.mark.parametrize("name", scores.SCORES)
def test_a_score_equals_the_one_that_kube_scheduler_logs(upstream, scored, name):
    if reason := why_score_differs(upstream.minor, name):
        pytest.skip(reason)
    assert [text for score, text in scored.disagreements if score == name] == []
    assert scored.counts[name, scores.VARIED] >= 10
