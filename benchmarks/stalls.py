"""What extreme pods and requests cost everyone else, with fat objects in the real API server."""

import argparse
import contextlib
import http.client
import itertools
import multiprocessing
import statistics
import time
from urllib.parse import urlsplit

from benchmarks import bed, objects
from benchmarks.latency import Caller
from benchmarks.scale import PATIENCE, SeededCluster
from tests.harness import builders
from tests.harness.api import path_of
from tests.harness.builders import capped
from tests.harness.share_builders import ALLOCATED
from tests.harness.waiting import wait_until
from tests.integration.extremes import objects as extremes

BUILT_IN = {"schedulerName": "built-in"}


def probe(url, slowest, stop):
    """For a process of its own. A probe waits for whatever holds the event loop, and for a free core."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=PATIENCE)
    deadline = time.monotonic() + 4 * PATIENCE
    while not stop.wait(0.002) and time.monotonic() < deadline:
        started = time.perf_counter()
        connection.request("GET", "/livez")
        connection.getresponse().read()
        slowest.value = max(slowest.value, time.perf_counter() - started)


class Trials:
    def __init__(self, plane, extender, nodes):
        self.plane, self.api, self.extender, self.nodes = plane, plane.api, extender, nodes
        self.names = [objects.node_name(index) for index in range(nodes)]
        self._serial = itertools.count()
        self._spawn = multiprocessing.get_context("spawn")
        self._slowest = self._spawn.Value("d", 0.0)

    @contextlib.contextmanager
    def probed(self):
        stop = self._spawn.Event()
        prober = self._spawn.Process(
            target=probe, args=(self.extender.ops_url, self._slowest, stop), daemon=True
        )
        prober.start()
        wait_until(lambda: self._slowest.value, "the first probe")
        try:
            yield
        finally:
            stop.set()
            prober.join()

    def stall(self, work):
        """The slowest probe while it ran, and how long it took, in ms."""
        self._slowest.value, started = 0.0, time.perf_counter()
        work()
        took = time.perf_counter() - started
        time.sleep(0.1)
        return 1000 * self._slowest.value, 1000 * took

    def extreme(self, grow, size, running=False):
        name = f"odd-{next(self._serial)}"
        options = {"node": self.names[next(self._serial)]} if running else {"schedulerName": "another"}
        return extremes.grown("Pod", grow, size, name=name, **options)

    def store(self, pod):
        """Returns once the extender has it."""
        before = self.extender.metric("cache_objects", kind="pods")
        headers = {"Content-Type": "application/json"}
        self.api.send("POST", path_of("Pod", "default"), content=extremes.as_json(pod), headers=headers)
        self._wait_for_pods(before + 1)

    def ask(self, pod):
        if self.extender.filter(pod, self.names)["NodeNames"]:
            self.extender.prioritize(pod, self.names)

    def run_beside_a_plain_pod(self, pod):
        self.store(pod)
        self.ask(builders.pod("plain", gpus=1))
        self.remove(pod)

    def remove(self, *pods):
        before = self.extender.metric("cache_objects", kind="pods")
        for pod in pods:
            self.api.send(
                "DELETE", path_of("Pod", "default", pod["metadata"]["name"]), json={"gracePeriodSeconds": 0}
            )
        self._wait_for_pods(before - len(pods))

    def place_a_gang(self, size):
        marks = {"kueue.x-k8s.io/pod-group-name": "gang", "kueue.x-k8s.io/pod-group-total-count": str(size)}
        together = {extremes.OURS + "keep-together": builders.ZONE}
        bound = self.extender.metric("binds_total", outcome="bound")
        self.api.create_all(
            builders.pod(f"member-{n}", gpus=4, labels=marks, annotations=together, **BUILT_IN)
            for n in range(size)
        )
        self._wait(lambda: self.extender.metric("binds_total", outcome="bound") == bound + size, "the gang")

    def preemption(self, candidates):
        """A pod whose cap is broken on every node, so that each candidate needs more victims."""
        pod = builders.pod("urgent", gpus=8, priority=100, **capped({}, objects.PODS_PER_NODE - 2))
        pod["metadata"]["annotations"][extremes.OURS + "spread"] = (
            pod["metadata"]["annotations"][extremes.OURS + "spread"][:-1] + ', "namespaceSelector": {}}'
        )
        victims = {
            self.names[index]: {"Pods": [{"UID": objects.fat_pod(index)["metadata"]["uid"]}]}
            for index in range(candidates)
        }

        def call():
            if not self.extender.call("preempt", {"Pod": pod, "NodeNameToMetaVictims": victims})[
                "NodeNameToMetaVictims"
            ]:
                raise RuntimeError("preempt kept no candidate")

        return call

    def _wait_for_pods(self, count):
        self._wait(lambda: self.extender.metric("cache_objects", kind="pods") == count, f"{count} pods")

    def _wait(self, condition, what):
        wait_until(condition, what, PATIENCE)


def costly_pods(trials):
    """Pods whose own rules are costly, and that should cost no other pod anything while they run."""
    sizes = {
        extremes.node_affinity_keys: 300,
        extremes.resources: 2000,
        extremes.preferred_anti_affinity: 50,
        extremes.spread_rules: 16,
    }
    return [trials.extreme(grow, size, running=True) for grow, size in sizes.items()]


def stalls(trials):
    def asked(grow, size):
        pod = trials.extreme(grow, size)
        return lambda: trials.ask(pod)

    def running(grow, size):
        pod = trials.extreme(grow, size, running=True)
        return lambda: trials.run_beside_a_plain_pod(pod)

    annotated = builders.pod(
        "annotated", annotations={ALLOCATED: "A" * extremes.MAX_TEXT}, schedulerName="another"
    )
    return {
        "A waiting pod with a 250,000-character annotation": lambda: trials.run_beside_a_plain_pod(annotated),
        "A running pod whose requests add up beyond 64 bits": running(extremes.huge_amounts, 2100),
        "A running pod with 300 node affinity keys": running(extremes.node_affinity_keys, 300),
        "A running pod with 2,000 extended resources": running(extremes.resources, 2000),
        "Placing a pod with 16 `NotIn` spread rules over all namespaces": asked(extremes.spread_rules, 16),
        "Placing a pod with 50 preferred anti-affinity terms": asked(extremes.preferred_anti_affinity, 50),
        "Placing a pod with 300 node affinity keys": asked(extremes.node_affinity_keys, 300),
        "Preempt, for a pod with a hard cap and 1,250 candidates": trials.preemption(min(1250, trials.nodes)),
        "The built-in scheduler places a gang of 256": lambda: trials.place_a_gang(min(256, trials.nodes)),
    }


def worst_of_the_generator(trials, sizes):
    """The longest stall of any way to be extreme, whether the pod runs or is being placed."""
    found = []
    for grow, size in sizes.items():
        waiting, running = trials.extreme(grow, size), trials.extreme(grow, size, running=True)
        for how, work in (("placing", trials.ask), ("running", trials.run_beside_a_plain_pod)):
            pod = running if how == "running" else waiting
            found.append((trials.stall(lambda: work(pod))[0], f"{how}, {grow.__name__} x {size:,}"))  # noqa: B023
    return sorted(found, reverse=True)[:3]


def slowdown(trials, rounds, cycles):
    """A plain pod's two verbs beside the costly pods, against without them, in alternating blocks."""
    caller, times = Caller(trials.extender.url, trials.plane.certs, trials.nodes), {False: [], True: []}
    for _ in range(rounds):
        times[False] += [sum(caller.cycle()) for _ in range(cycles)]
        for pod in (pods := costly_pods(trials)):
            trials.store(pod)
        times[True] += [sum(caller.cycle()) for _ in range(cycles)]
        trials.remove(*pods)
    return [1000 * statistics.median(times[beside]) for beside in (False, True)]


def wait_behind(trials, hopeless, samples):
    """Seconds until a new pod is bound, behind older ones that all differ. A small pod ends each second."""
    api, seconds = trials.api, []
    lower = objects.fat_pod(9 * 10**6, node=trials.names[0], namespace="default")
    lower["spec"]["priority"] = -1
    bed.seed(trials.plane, "pods", [lower])
    api.create_all(
        builders.pod(f"small-{n}", node=trials.names[n % trials.nodes]) for n in range(samples * 2)
    )
    api.create_all(
        builders.pod(f"large-{n}", gpus=8, cpu=f"{1000 + n}m", **BUILT_IN) for n in range(hopeless)
    )
    for sample in range(samples):
        api.delete("Pod", f"small-{2 * sample}")
        time.sleep(1)
        api.delete("Pod", f"small-{2 * sample + 1}")
        started = time.monotonic()
        api.create(builders.pod(f"fits-{sample}", gpus=1, **BUILT_IN))
        api.wait_bound(f"fits-{sample}", timeout=PATIENCE)
        seconds.append(time.monotonic() - started)
        time.sleep(max(1 - seconds[-1], 0))
    if trials.extender.metric("pending_pods") != hopeless:
        raise RuntimeError("a pod that was meant to fit nowhere is not waiting")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--hopeless", type=int, default=3000)
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        plane = SeededCluster(stack, args.nodes).plane
        extender = bed.extender(plane, "--scheduler-name", BUILT_IN["schedulerName"])
        stack.callback(extender.close)
        extender.start(until="/livez")
        wait_until(lambda: time.sleep(0.5) or extender.probe("/readyz") == 200, "the first sync", PATIENCE)
        trials = Trials(plane, extender, args.nodes)
        print(f"{args.nodes:,} nodes, {args.nodes * objects.PODS_PER_NODE:,} pods. {bed.machine(plane)}\n")
        alone, beside = slowdown(trials, rounds=5, cycles=200)
        print(
            f"A plain pod: {alone:.2f} ms alone, {beside:.2f} ms beside extreme ones: {beside / alone:.2f}x\n"
        )
        print("| | slowest probe (ms) | in all (ms) |\n|---|---|---|")
        with trials.probed():
            for name, work in stalls(trials).items():
                print("| {} | {:.0f} | {:.0f} |".format(name, *trials.stall(work)), flush=True)
            for name, sizes in {
                "at our limits": extremes.LIMITS,
                "at the API server's": extremes.SIZES["Pod"],
            }.items():
                for worst, which in worst_of_the_generator(trials, sizes):
                    print(f"| The worst {name}: {which} | {worst:.0f} | |", flush=True)
        seconds = wait_behind(trials, args.hopeless, samples=20)
        waits = f"{statistics.median(seconds):.2f} s, and {max(seconds):.2f} s at most"
        print(f"\nA new pod behind {args.hopeless:,} that fit nowhere: {waits}")


if __name__ == "__main__":
    main()
