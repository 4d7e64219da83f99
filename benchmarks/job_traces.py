"""How long the jobs of some traces wait, as multiples of the waits under FIFO and under EASY backfill."""

import argparse
import json
import sys

from tests.harness.process import run

FIGURES = ("mean_hours", "gang_mean_hours", "worst_hours")
SECONDS = 3600


def multiples(path, nodes, rival, *flags):
    command = sys.executable, "-m", "extender", "simulate", "--jobs", path, "--gpu-nodes", nodes, "--json"
    report = json.loads(run(*command, f"--policies=kube-extender,{rival}", *flags, timeout=SECONDS))
    ours, theirs = report["policies"].values()
    return [f"{ours[key] / theirs[key]:.2f}" if theirs[key] else "-" for key in FIGURES]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", metavar="FILE:NODES")
    parser.add_argument("--config", help="a policy file")
    args = parser.parse_args()
    policy = ("--config", args.config) if args.config else ()
    print("| trace | nodes | all jobs | gangs | worst | declared: all jobs | gangs | worst |")
    print("|---" * 8 + "|")
    for trace in args.traces:
        path, _, nodes = trace.rpartition(":")
        hidden = multiples(path, nodes, "fifo", *policy)
        declared = multiples(path, nodes, "easy", "--declared-durations", *policy)
        print(f"| {' | '.join([path, nodes, *hidden, *declared])} |", flush=True)


if __name__ == "__main__":
    main()
