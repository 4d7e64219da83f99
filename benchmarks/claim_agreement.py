"""Whether we find a pod's DRA claims to fit a node just when the real kube-scheduler does."""

import argparse
import sys

from benchmarks import bed
from tests.e2e.differential import claims
from tests.e2e.differential.claims import DOES_NOT_FIT, FITS, NOT_EVALUATED
from tests.e2e.differential.random_devices import ALPHA, SHARING, STABLE
from tests.harness.control_plane import DRA_GATES

NODES = 80
LEAST_OF_A_VERDICT = 0.4
LEAST_OF_A_FEATURE = 20  # with each verdict
DISAGREEMENTS_SHOWN = 20


def failures(tally):
    counts = tally.counts
    yield from tally.disagreements[:DISAGREEMENTS_SHOWN]
    if counts[NOT_EVALUATED] > claims.MOST_NOT_EVALUATED * tally.cases:
        yield f"more than {claims.MOST_NOT_EVALUATED:.0%} were not evaluated"
    for verdict in (FITS, DOES_NOT_FIT):
        if counts[verdict] < LEAST_OF_A_VERDICT * tally.cases:
            yield f"too few cases: {verdict}"
        rare = (feature for feature in claims.FEATURES if counts[feature, verdict] < LEAST_OF_A_FEATURE)
        yield from (f"too few cases: {feature}, {verdict}" for feature in rare)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=5, help="each gives a cluster for each set of gates")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    with bed.control_plane(DRA_GATES) as plane:
        tally = claims.compare(
            plane, [(s, NODES, gates) for s in seeds for gates in (STABLE, ALPHA, SHARING)]
        )
        print(f"Agreement with kube-scheduler on claims. {bed.machine(plane)}\n")
    counts = tally.counts
    print(f"| agreed cases with | {FITS} | {DOES_NOT_FIT} |\n| --- | --- | --- |")
    for feature in claims.FEATURES:
        print(f"| {feature} | {counts[feature, FITS]:,} | {counts[feature, DOES_NOT_FIT]:,} |")
    print(f"\nAgreed: {counts[FITS] + counts[DOES_NOT_FIT]:,}, of which {counts[FITS]:,} fit")
    print(f"Not evaluated: {counts[NOT_EVALUATED]:,} ({counts[NOT_EVALUATED] / tally.cases:.1%})")
    print(f"Disagreed: {len(tally.disagreements):,}")
    if found := list(failures(tally)):
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
