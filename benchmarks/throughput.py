"""Pods per second for one burst of GPU pods, with and without an extender behind the real kube-scheduler."""

import argparse
import contextlib
import itertools
import statistics
import sys
import time
from collections import defaultdict

from benchmarks import bed, objects
from benchmarks.do_nothing import DoNothing
from tests.harness import builders

PROFILE = "bench"
ARMS = ("none", "do-nothing", "advise", "one-node", "decide", "built-in")
RATIOS = (("advise", "do-nothing"), ("decide", "none"), ("one-node", "none"), ("built-in", "none"))
SAMPLES = {100: "all", 0: "default"}
BURST_SECONDS = 300


@contextlib.contextmanager
def scheduling(plane, arm, percentage):
    """Runs whatever places pods in this arm."""
    config = {"percentageOfNodesToScore": percentage, "profiles": [{"schedulerName": PROFILE}]}
    with contextlib.ExitStack() as stack:
        if arm == "built-in":
            # It scores every node, whatever its rival does. Waiting for readiness would miss its first binds.
            server = bed.extender(plane, "--scheduler-name", PROFILE)
            stack.callback(server.close)
            server.process.start()
            yield
            return
        if arm != "none":
            flags = ("--profile", PROFILE, "--percentage-of-nodes-to-score", percentage)
            config = stack.enter_context(_extender_for(plane, arm)).scheduler_config(*flags)
        stack.callback(plane.start_scheduler(config).kill)
        yield


def _extender_for(plane, arm):
    if arm == "one-node":  # what `decide` would cost if deciding were free
        return DoNothing(plane, plane.certs, "--keep", 1)
    return DoNothing(plane, plane.certs) if arm == "do-nothing" else bed.extender(plane, "--mode", arm)


def burst(plane, arm, percentage, pods):
    """The pods wait before the scheduler starts, so that creating them is not part of the figure."""
    plane.api.create_all(builders.pod(f"p-{n}", gpus=1, cpu=4, schedulerName=PROFILE) for n in range(pods))
    with (
        plane.api.watch_lines("Pod", BURST_SECONDS, fieldSelector="spec.nodeName!=") as events,
        scheduling(plane, arm, percentage),
    ):
        bound_at = [time.perf_counter() for _ in itertools.islice(events, pods)]
    plane.reset(("pods", "events"))
    if len(bound_at) < pods:
        raise RuntimeError(f"{arm}: only {len(bound_at)} of {pods} pods were bound")
    return (pods - 1) / (bound_at[-1] - bound_at[0])


def measure(nodes, args):
    rates = defaultdict(list)
    with bed.control_plane() as plane:
        plane.api.create_all(map(objects.plain_node, range(nodes)))
        for run in range(args.runs):
            for percentage in args.percentages:
                turn = run % len(args.arms)  # no arm always goes first
                for arm in args.arms[turn:] + args.arms[:turn]:
                    rates[percentage, arm].append(rate := burst(plane, arm, percentage, args.pods))
                    print(f"{nodes} nodes, {SAMPLES[percentage]}, {arm}: {rate:.0f}", file=sys.stderr)
        return {key: statistics.median(values) for key, values in rates.items()}, bed.machine(plane)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 5000])
    parser.add_argument("--percentages", type=int, nargs="+", default=list(SAMPLES), choices=list(SAMPLES))
    parser.add_argument("--arms", nargs="+", default=list(ARMS), choices=ARMS)
    parser.add_argument("--pods", type=int, default=500)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    ratios = [pair for pair in RATIOS if set(pair) <= set(args.arms)]
    rows = [["nodes", "nodes scored", *args.arms, *(f"{a} / {b}" for a, b in ratios)]]
    rows.append(["---"] * len(rows[0]))
    for nodes in args.nodes:
        medians, machine = measure(nodes, args)
        for percentage in args.percentages:
            rates = [f"{medians[percentage, arm]:.0f}" for arm in args.arms]
            shares = [f"{medians[percentage, a] / medians[percentage, b]:.2f}" for a, b in ratios]
            rows.append([f"{nodes:,}", SAMPLES[percentage], *rates, *shares])
    print(f"Pods per second, median of {args.runs} bursts of {args.pods}. {machine}\n")
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
