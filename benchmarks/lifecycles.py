"""Whether memory stays flat while pods come and go, each with labels and a selector of its own."""

import argparse
import asyncio
import gc
import json
import logging
import sys
from typing import NamedTuple

from prometheus_client import ProcessCollector

from tests.harness.builders import HOSTNAME, gpu_node, pod, spread_constraint
from tests.harness.in_process.watching import WatchingExtender

NAMES = [f"gpu-{i}" for i in range(20)]
ALIVE = 50
MISSING_MODELS = 100_000
# Leaking one object for every 20 pods would exceed this.
MAX_BLOCKS_PER_POD = 0.05
MAX_RESIDENT_GROWTH = 1.05


class Sample(NamedTuple):
    pods: int
    blocks: int  # Python's live allocations: exact, where resident memory moves in steps
    resident_mib: float
    series: int


async def live(extender, number):
    """Of five pods, one is refused, one is never bound, one fails to bind and two are bound."""
    fate, labels = number % 5, {"job": f"job-{number}", f"key-{number}": "x"}
    rule = {"topologyKey": HOSTNAME, "maxPerDomain": 1, "labelSelector": {"matchLabels": labels}}
    annotations = {"kube-extender.io/spread": json.dumps(rule)}
    if fate == 0:
        annotations["kube-extender.io/gpu-models"] = f"X{number % MISSING_MODELS}"
    options = {"labels": labels, "annotations": annotations, "namespace": f"team-{number}"}
    soft = [spread_constraint(labels, key=HOSTNAME, hard=False)]
    new = extender.api.put(pod(f"pod-{number}", gpus=1, topologySpreadConstraints=soft, **options))
    await extender.watch()
    passing = (await extender.offer("filter", new, NAMES))["NodeNames"]
    assert bool(passing) == (fate != 0)
    if passing:
        best = max(await extender.offer("prioritize", new, passing), key=lambda score: score["Score"])
    if fate >= 2:
        extender.api.bind_faults.extend(["lost request"] * 3 * (fate == 2))
        assert bool(await extender.bind(new, best["Host"])) == (fate == 2)
    if number >= ALIVE:
        extender.api.delete("Pod", f"pod-{number - ALIVE}")
    if number % 10 == 0:
        await extender.pass_time(1)


async def measure(total):
    extender, taken = WatchingExtender(), []
    for name in NAMES:
        extender.api.put(gpu_node(name))
    for number in range(total):
        await live(extender, number)
        if (number + 1) % (total // 10) == 0:
            taken.append(_sample(extender, number + 1))
    return taken


def _sample(extender, pods):
    series = sum(len(family.samples) for family in extender.service.metrics.registry.collect())
    process = {family.name: family.samples[0].value for family in ProcessCollector(registry=None).collect()}
    gc.collect()
    return Sample(
        pods, sys.getallocatedblocks(), process.get("process_resident_memory_bytes", 0) / 2**20, series
    )


def blocks_per_pod(samples):
    """Over the last fifth. The time before is for the bounded caches to fill."""
    warm, last = samples[-3], samples[-1]
    return (last.blocks - warm.blocks) / (last.pods - warm.pods)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=100_000)
    logging.disable(logging.WARNING)  # the binds that fail on purpose
    samples = asyncio.run(measure(parser.parse_args().pods))
    print("| pods | live allocations | resident MiB | metric series |\n|---|---|---|---|")
    for each in samples:
        print(f"| {each.pods:,} | {each.blocks:,} | {each.resident_mib:.1f} | {each.series} |")
    print(f"\n{blocks_per_pod(samples):.4f} allocations kept per pod over the last fifth")
    allowed_mib = samples[len(samples) // 2].resident_mib * MAX_RESIDENT_GROWTH
    if blocks_per_pod(samples) > MAX_BLOCKS_PER_POD or samples[-1].resident_mib > allowed_mib:
        sys.exit("memory is not flat")


if __name__ == "__main__":
    main()
