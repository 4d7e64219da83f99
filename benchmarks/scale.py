"""Sync cost, memory and verb latency with fat objects in the real API server, at two sizes."""

import argparse
import contextlib
import multiprocessing
import statistics
import sys
import time

import httpx
import orjson

from benchmarks import bed, objects
from benchmarks.do_nothing import DoNothing
from benchmarks.latency import Caller, probe
from tests.harness import builders
from tests.harness.api import ApiError
from tests.harness.fault_proxy import FaultProxy
from tests.harness.waiting import wait_until

PATIENCE = 900
SETTLE_SECONDS = 5


class SeededCluster:
    """A control plane of one size, and our extender synced to it through the fault proxy."""

    def __init__(self, stack, nodes):
        self.nodes, self.pods = nodes, nodes * objects.PODS_PER_NODE
        self.plane = plane = stack.enter_context(bed.control_plane())
        bed.seed(plane, "minions", map(objects.fat_node, range(nodes)))
        bed.seed(plane, "pods", objects.running_pods(nodes))
        wait_until(self._api_has_caught_up, "the API server's own cache", PATIENCE)
        print(f"seeded {self.pods} pods", file=sys.stderr)

    def sync(self, stack):
        plane = self.plane
        self.proxy = stack.enter_context(FaultProxy(plane))
        self.extender = extender = bed.extender(plane, kubeconfig=self.proxy.kubeconfig)
        stack.callback(extender.close)
        started = time.monotonic()
        extender.start(until="/livez")
        self._wait(lambda: extender.probe("/readyz") == 200, "the first sync")
        if extender.metric("cache_objects", kind="pods") != self.pods:
            raise RuntimeError("the cache is incomplete")
        self.figures = {
            "first sync, our CPU (s)": bed.cpu_seconds(extender.process),
            "first sync, wall clock (s)": time.monotonic() - started,
        }

    def relist(self):
        extender, spawn = self.extender, multiprocessing.get_context("spawn")
        self.figures["resident memory (MiB)"] = bed.memory_mib(extender.process)
        started, stop, results = spawn.Event(), spawn.Event(), spawn.Queue()
        arguments = (extender.url, self.plane.certs, self.nodes, started, stop, results, PATIENCE)
        prober = spawn.Process(target=probe, args=arguments, daemon=True)
        prober.start()
        started.wait(60)
        self.proxy.expire_watches("event")
        self._wait(lambda: extender.metric("cache_relists_total") >= 2, "the relist")
        stop.set()
        times = sorted(results.get(timeout=60))
        prober.join()
        self.figures |= {
            "peak memory, relist included (MiB)": bed.memory_mib(extender.process, "VmHWM"),
            "verb during a relist, p99 (ms)": 1000 * times[len(times) * 99 // 100],
            "verb during a relist, slowest (ms)": 1000 * times[-1],
        }

    def _wait(self, condition, what):
        wait_until(lambda: time.sleep(0.5) or condition(), what, PATIENCE)

    def _api_has_caught_up(self):
        path = "/api/v1/namespaces/default/pods"
        with contextlib.suppress(ApiError, httpx.TransportError):
            marker = self.plane.api.create(builders.pod("marker"))
            self.plane.api.delete("Pod", "marker")
            query = {"resourceVersion": marker["metadata"]["resourceVersion"]}
            return self.plane.api.request("GET", path, params=query)


def interleaved_medians(callers, cycles):
    """In blocks, as a burst arrives, so that drift in the machine falls on every caller alike."""
    times = [[] for _ in callers]
    for _ in range(cycles // 50):
        for caller, seconds in zip(callers, times, strict=True):
            seconds.extend(sum(caller.cycle()) for _ in range(50))
    return [1000 * statistics.median(seconds) for seconds in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs=2, default=[500, 5000])
    parser.add_argument("--cycles", type=int, default=2000)
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        clusters = small, large = [SeededCluster(stack, nodes) for nodes in args.nodes]
        time.sleep(SETTLE_SECONDS)
        for cluster in clusters:
            cluster.sync(stack)
        yardstick = stack.enter_context(DoNothing(large.plane, large.plane.certs))
        callers = [
            Caller(cluster.extender.url, cluster.plane.certs, cluster.nodes, by_annotation)
            for by_annotation in (False, True)
            for cluster in clusters
        ]
        callers.append(Caller(yardstick.url, large.plane.certs, large.nodes))
        *ours, floor = interleaved_medians(callers, args.cycles)
        for rule, medians in {"zone constraint": ours[:2], "spread annotation": ours[2:]}.items():
            for cluster, median in zip(clusters, medians, strict=True):
                cluster.figures |= {
                    f"{rule}: filter + prioritize, p50 (ms)": median,
                    f"{rule}: / do-nothing": median / floor,
                    f"{rule}: / the smaller cluster": median / medians[0],
                }
        for cluster in clusters:
            cluster.relist()
        size = len(orjson.dumps(small.plane.api.list("Pod", limit=1)[0])) / 1024
        print(f"Pods of {size:.1f} KiB; do-nothing p50 {floor:.2f} ms. {bed.machine(small.plane)}\n")
    print("| |", *(f"{cluster.nodes:,} nodes, {cluster.pods:,} pods |" for cluster in clusters))
    print("|---|---|---|")
    for name in small.figures:
        print(f"| {name} |", *(f"{cluster.figures[name]:.3g} |" for cluster in clusters))


if __name__ == "__main__":
    main()
