"""A small run of `python -m benchmarks.claim_agreement`."""

from tests.e2e.differential import claims
from tests.e2e.differential.claims import DOES_NOT_FIT, FITS
from tests.e2e.differential.random_devices import ALPHA, SHARING


def test_claims_fit_where_kube_scheduler_can_allocate_them(alpha_plane):
    tally = claims.compare(alpha_plane, [(0, 40, ALPHA), (0, 28, SHARING)])

    assert tally.disagreements == []
    assert tally.counts[claims.NOT_EVALUATED] <= claims.MOST_NOT_EVALUATED * tally.cases
    assert min(tally.counts[FITS], tally.counts[DOES_NOT_FIT]) >= 0.4 * tally.cases
    assert [f for f in claims.FEATURES if not (tally.counts[f, FITS] and tally.counts[f, DOES_NOT_FIT])] == []
