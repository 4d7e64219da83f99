"""Whether our stock filters and scores agree with the real kube-scheduler's on seeded random cases."""

import argparse
import sys

from benchmarks import bed
from tests.e2e.differential import filters, scores
from tests.e2e.differential.upstream import Upstream

FILTER_CASES = 2000
SOLE_CAUSES = 50
DECIDED_CASES = 10
SCORE_CASES = 200
DISAGREEMENTS_SHOWN = 20


def filter_figures(tally):
    """(what, how many, the least that will do)."""
    yield "Filter cases", tally.cases, FILTER_CASES
    yield f"With {filters.MIXED}", tally.counts[filters.MIXED], (tally.cases + 1) // 2
    yield f"Left out, {filters.NOT_EVALUATED}", tally.counts[filters.NOT_EVALUATED], 0
    for cause in filters.CAUSES:
        yield f"A node refused only by {cause}", tally.counts[cause], SOLE_CAUSES
    for detail in filters.DETAILS:
        yield f"Decided by {detail}", tally.counts[detail], DECIDED_CASES


def score_figures(tally):
    yield "Score cases", tally.cases, SCORE_CASES
    for name in scores.SCORES:
        compared = tally.counts[name, scores.COMPARED]
        yield f"{name}, compared", compared, SCORE_CASES
        yield (
            f"{name}, differing between nodes",
            tally.counts[name, scores.VARIED],
            max(SCORE_CASES, compared // 2),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--filter-clusters", type=int, default=70)
    parser.add_argument("--score-clusters", type=int, default=16)
    args = parser.parse_args()
    with bed.control_plane() as plane:
        upstream = Upstream(plane)
        filtered = filters.compare(upstream, range(args.first_seed, args.first_seed + args.filter_clusters))
        scored = scores.compare(upstream, range(args.first_seed, args.first_seed + args.score_clusters))
        print(f"Agreement with kube-scheduler. {bed.machine(plane)}\n")
    figures = [*filter_figures(filtered), *score_figures(scored)]
    print("| | cases | needed |\n| --- | --- | --- |")
    print("\n".join(f"| {what} | {count:,} | {least:,} |" for what, count, least in figures))
    print(f"\nDisagreements: {len(filtered.disagreements)} on filters, {len(scored.disagreements)} on scores")
    failures = [
        *filtered.disagreements[:DISAGREEMENTS_SHOWN],
        *(text for _, text in scored.disagreements[:DISAGREEMENTS_SHOWN]),
        *(f"too few cases: {what}" for what, count, least in figures if count < least),
    ]
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
