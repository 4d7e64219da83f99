"""Verb latency with many teams, beside an extender with none on the same cluster."""

import argparse
import contextlib
import time

from benchmarks import bed, objects
from benchmarks.latency import Caller
from benchmarks.scale import PATIENCE, SeededCluster, interleaved_medians
from tests.harness.waiting import wait_until

MODELS = "A100", "H100", "A10"


def policy(teams, nodes):
    """Every team has a guarantee and a cap on each model. The caps are checked, and never reached."""
    gpus = [{"models": [model], "guaranteed": nodes // teams, "max": 8 * nodes} for model in MODELS]
    return {"teams": [{"name": f"team-{n}", "namespaces": [f"team-{n}"], "gpus": gpus} for n in range(teams)]}


def synced(stack, cluster, settings):
    extender = bed.extender(cluster.plane, "--evict-for", "teams", policy=settings)
    stack.callback(extender.close)
    extender.start(until="/livez")
    wait_until(lambda: time.sleep(0.5) or extender.probe("/readyz") == 200, "the first sync", PATIENCE)
    return extender


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--teams", type=int, default=200)
    parser.add_argument("--cycles", type=int, default=3000)
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        cluster = SeededCluster(stack, args.nodes)
        plain, shared = (synced(stack, cluster, each) for each in ({}, policy(args.teams, args.nodes)))
        wait_until(lambda: shared.metric("gpu_team_used") == 2 * args.nodes, "every GPU to be counted")
        print(f"{args.nodes:,} nodes, {cluster.pods:,} pods in {objects.NAMESPACES} namespaces.")
        print(f"{bed.machine(cluster.plane)}\n")
        print(f"| nodes offered | filter + prioritize, no teams (ms) | {args.teams} teams (ms) | ratio |")
        print("|---" * 4 + "|")
        for offered in (min(500, args.nodes), args.nodes):
            callers = [
                Caller(each.url, cluster.plane.certs, args.nodes, offered=offered) for each in (plain, shared)
            ]
            before, after = interleaved_medians(callers, args.cycles)
            print(f"| {offered:,} | {before:.2f} | {after:.2f} | {after / before:.2f} |")
        before, after = (bed.memory_mib(each.process) for each in (plain, shared))
        print(f"\nResident memory: {before:.0f} MiB with no teams, {after:.0f} MiB with them.")


if __name__ == "__main__":
    main()
