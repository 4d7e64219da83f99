"""What planning for one large gang costs on a large cluster. Needs no API server."""

import argparse
import asyncio
import gc
import sys
import time

from benchmarks import objects
from tests.harness.builders import ZONE, annotations, gang, pod
from tests.harness.in_process.jobs import HOUR, InProcessJobs, aged

GPU_PODS_PER_NODE = 4
PODS_PER_JOB = 4


def running_pods(nodes):
    """Every GPU is in use, by jobs that each span four nodes."""
    for index in range(nodes * objects.PODS_PER_NODE):
        layer, host = divmod(index, nodes)
        job = {"job-name": f"job-{index // PODS_PER_JOB}"} if layer < GPU_PODS_PER_NODE else {}
        made = pod(f"p-{index}", gpus=2 * bool(job), node=objects.node_name(host), labels=job)
        yield from aged(index * 7919 % (24 * HOUR), made)


async def timed(work):
    """Its CPU seconds, and the longest that it kept everything else waiting, in ms."""
    task, longest = asyncio.create_task(work()), 0.0
    began = last = time.process_time()
    while not task.done():
        await asyncio.sleep(0)
        longest, last = max(longest, time.process_time() - last), time.process_time()
    await task
    return last - began, 1000 * longest


def measure(rig, members, work, outcome, expected):
    rig.add(*members)
    rig.now += HOUR  # beyond any rest after the last case
    figures = asyncio.run(timed(work))
    if len(outcome()) != expected:
        sys.exit(f"expected {expected} places, got {len(outcome())}")
    rig.end(*(each["metadata"]["name"] for each in members))
    rig.wait(HOUR)
    return figures


def one_by_one(rig, count):
    """CPU seconds for filter and prioritize, over every node, for as many pods that are no gang."""
    pods, names = [pod(f"single-{n}", gpus=8) for n in range(count)], list(rig.cluster.nodes.names)
    began = time.process_time()
    for each in pods:
        rig.scores(each, rig.filter(each, list(filter(None, names))).passed)
    return time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--members", type=int, default=256)
    args = parser.parse_args()
    nodes, size = args.nodes, args.members
    rig = InProcessJobs(*map(objects.plain_node, range(nodes)))
    for each in running_pods(nodes):
        rig.add(each)
    gc.freeze()  # as the server does
    planning, holding = (rig.jobs.gangs.round, rig.planned), (rig.jobs.room.round, rig.held)
    together = annotations(keep_together=ZONE)
    figures = {
        "Full cluster: it cannot start": measure(rig, gang("a", size), *planning, 0),
        "Full cluster: room is held": measure(rig, gang("b", size), *holding, size),
        "Full cluster: victims are chosen": measure(rig, gang("c", size, priority=9), *planning, size),
    }
    rig.end(*(f"p-{layer * nodes + n}" for layer in range(GPU_PODS_PER_NODE) for n in range(nodes // 2)))
    figures["Half the nodes are free"] = measure(rig, gang("d", size), *planning, size)
    figures["The same, with `keep-together`"] = measure(rig, gang("e", size, **together), *planning, size)
    singles = one_by_one(rig, size)
    print(f"A gang of {size} on {nodes:,} nodes. The verbs take {singles:.2f} s for {size} single pods.\n")
    print("| | CPU seconds | as a multiple of the single pods | longest slice (ms) |\n|---|---|---|---|")
    for name, (seconds, longest) in figures.items():
        print(f"| {name} | {seconds:.2f} | {seconds / singles:.2f} | {longest:.0f} |")


if __name__ == "__main__":
    main()
