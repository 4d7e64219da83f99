"""Pods per second for a burst of GPU pods, against kube-scheduler as it ships."""

import argparse
import contextlib
import itertools
import random
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import yaml

from benchmarks import bed, objects
from tests.harness import builders
from tests.harness.paths import ROOT

PROFILE = "kube-extender"
SIZES = (1, 1, 1, 1, 2, 2, 4, 8)  # GPUs
BURST_SECONDS = 180


class Arm(NamedTuple):
    serve: tuple[str, ...] | None = None  # the flags of `serve`; None for no extender
    config: tuple[str, ...] | None = ()  # those of `scheduler-config`; None for no kube-scheduler


MIN_NODES = yaml.safe_load((ROOT / "charts/kube-extender/values.yaml").read_text())["planAhead"]["minNodes"]
CHART = "--plan-ahead", f"--plan-ahead-min-nodes={MIN_NODES}"
ARMS = {
    "stock": Arm(),
    "chart": Arm(CHART),
    "no-bind": Arm(CHART, ("--no-bind",)),
    "any-size": Arm(("--plan-ahead",)),
    "advise": Arm(()),
    "decide": Arm(("--mode", "decide")),
    "built-in": Arm(("--scheduler-name", PROFILE), None),
}


class Burst(NamedTuple):
    rate: float
    nodes_used: int
    followed: float  # the share of all pods that went to a nominated node


@contextlib.contextmanager
def scheduling(plane, arm):
    """Runs whatever places pods in this arm, and gives its processes by name once it has placed one."""
    config, processes = {"profiles": [{"schedulerName": PROFILE}]}, {}
    with contextlib.ExitStack() as stack:
        server = None
        if arm.serve is not None:
            server = stack.enter_context(bed.extender(plane, *arm.serve))
            config, processes["extender"] = server.scheduler_config(*arm.config or ()), server.process
        if arm.config is not None:
            processes["kube-scheduler"] = plane.start_scheduler(config)
            stack.callback(processes["kube-scheduler"].kill)
        stack.callback(plane.reset, ("pods", "events"))
        plane.api.create(builders.pod("first", gpus=1, schedulerName=PROFILE))
        plane.api.wait_bound("first", timeout=120)
        plane.api.delete("Pod", "first")
        time.sleep(1)  # for their garbage collectors, after reading the cluster
        yield server, processes


def seconds_to_bind(plane, pods):
    """From the first create to the last bind."""
    with (
        plane.api.watch_lines("Pod", BURST_SECONDS, fieldSelector="spec.nodeName!=") as events,
        ThreadPoolExecutor(1) as creator,
    ):
        began = time.perf_counter()
        created = creator.submit(plane.api.create_all, pods)
        binds = (line for line in events if line.startswith('{"type":"ADDED"'))
        bound = sum(1 for _ in itertools.islice(binds, len(pods)))
        seconds = time.perf_counter() - began
        created.result()
    if bound < len(pods):
        raise RuntimeError(f"only {bound} of {len(pods)} pods were bound")
    return seconds


def burst(plane, name, size, seed):
    sizes = random.Random(seed).choices(SIZES, k=size)
    pods = [builders.pod(f"p-{n}", gpus=k, cpu=4 * k, schedulerName=PROFILE) for n, k in enumerate(sizes)]
    with scheduling(plane, ARMS[name]) as (server, processes):
        processes["API server"] = plane.apiserver
        before = {who: bed.cpu_seconds(each) for who, each in processes.items()}
        rate = size / seconds_to_bind(plane, pods)
        spent = {who: bed.cpu_seconds(each) - before[who] for who, each in processes.items()}
        followed = server.metric("nominations_total", outcome="followed") / size if server else 0
        result = Burst(rate, len(set(plane.api.placements().values())), followed)
    costs = ", ".join(f"{who} {1000 * seconds / size:.1f}" for who, seconds in spent.items())
    print(f"{name}: {rate:.0f} pods/s, {followed:.0%} followed; CPU ms per pod: {costs}", file=sys.stderr)
    return result


def measure(nodes, args):
    """Every arm gets the same pods in a run, and no arm always goes first."""
    # With more pods than nodes, kube-scheduler alone would leave no whole node for the last large ones.
    bursts, size = defaultdict(list), min(args.pods, nodes)
    with bed.control_plane() as plane:
        plane.api.create_all(map(objects.plain_node, range(nodes)))
        for run in range(args.runs):
            turn = run % len(args.arms)
            for name in args.arms[turn:] + args.arms[:turn]:
                bursts[name].append(burst(plane, name, size, seed=run))
        return bursts, size, bed.machine(plane)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 1000, 5000])
    parser.add_argument(
        "--arms", nargs="+", default=[name for name in ARMS if name != "any-size"], choices=list(ARMS)
    )
    parser.add_argument("--pods", type=int, default=1000, help="at most one for each node")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    header = ["nodes", "pods", "arm", "pods/s", "range", f"/ {args.arms[0]}", "nodes used", "followed"]
    rows = [header, ["---"] * len(header)]
    for nodes in args.nodes:
        bursts, size, machine = measure(nodes, args)
        medians = {
            name: Burst(*map(statistics.median, zip(*each, strict=True))) for name, each in bursts.items()
        }
        for name in args.arms:
            (rate, used, followed), rates = medians[name], [each.rate for each in bursts[name]]
            speed = (
                f"{rate:.0f}",
                f"{min(rates):.0f}-{max(rates):.0f}",
                f"{rate / medians[args.arms[0]].rate:.2f}",
            )
            rows.append([f"{nodes:,}", f"{size:,}", name, *speed, f"{used:.0f}", f"{followed:.0%}"])
    print(f"Medians of {args.runs} bursts. {machine}\n")
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
