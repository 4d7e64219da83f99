"""How soon the web view is usable and shows a change, and how long a scrape of /metrics stalls the verbs."""

import argparse
import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks import bed, objects
from benchmarks.latency import Caller
from benchmarks.scale import PATIENCE, SeededCluster
from benchmarks.teams import policy, synced
from tests.harness import builders
from tests.harness.browser import open_page, running_ui
from tests.harness.process import Process
from tests.harness.waiting import wait_until

ROUNDS = 9
SCRAPES = 40


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def row(title, seconds):
    print(f"| {title} | {1000 * statistics.median(seconds):,.0f} | {1000 * max(seconds):,.0f} |")


def web_view(plane, nodes):
    """Before each load the cluster changes, so nothing that the pages share can be used again."""
    flags = "--kubeconfig", plane.kubeconfig
    with running_ui(plane.new_path("ui", ".log"), *flags, launcher=Process) as ui, open_page() as page:

        def is_read():
            time.sleep(1)
            return httpx.get(f"{ui.url}/teams", trust_env=False, timeout=60).is_success

        def add_a_pod(number):
            plane.api.create(builders.pod(f"new-{number}", gpus=1, node=objects.node_name(number % nodes)))

        def load(path, shown):
            page.goto(ui.url + path)
            page.locator(shown).first.wait_for()

        def change(number):
            before = page.locator("#used").inner_text()
            add_a_pod(number)
            page.wait_for_function("text => document.getElementById('used').textContent !== text", arg=before)

        wait_until(is_read, "the cluster to be read", PATIENCE)
        loads = [add_a_pod(n) or timed(load, "/", ".tile") for n in range(ROUNDS)]
        row("The fleet view loads", loads)
        row("A new pod shows in it", [timed(change, n) for n in range(ROUNDS, 2 * ROUNDS)])
        searches = [
            add_a_pod(n) or timed(load, f"/?q=new-{n}", "#content") for n in range(2 * ROUNDS, 3 * ROUNDS)
        ]
        row("A search for a pod loads", searches)
        return bed.memory_mib(ui)


def scrapes(stack, cluster, teams):
    """The scrapes come from a thread that mostly sleeps, so it hardly delays the caller."""
    extender = synced(stack, cluster, policy(teams, cluster.nodes))
    wait_until(
        lambda: extender.metric("gpu_installed") == 8 * cluster.nodes, "every GPU to be counted", PATIENCE
    )
    caller = Caller(extender.url, cluster.plane.certs, cluster.nodes)

    def calls_during(scrape):
        with ThreadPoolExecutor(1) as thread:
            scraping = thread.submit(lambda: [time.sleep(0.5) or scrape() for _ in range(SCRAPES)])
            seconds = []
            while not scraping.done():
                seconds += caller.cycle()
            scraping.result()
        return seconds

    row(f"A verb, with {teams} teams and no scrape", calls_during(lambda: None))
    row("The same, with two scrapes a second", calls_during(lambda: extender.probe("/metrics")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--teams", type=int, default=200)
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        cluster = SeededCluster(stack, args.nodes)
        print(f"{args.nodes:,} nodes and {cluster.pods:,} pods. {bed.machine(cluster.plane)}\n")
        print("| | median (ms) | slowest (ms) |\n|---|---|---|")
        memory = web_view(cluster.plane, args.nodes)
        scrapes(stack, cluster, args.teams)
        print(f"\nThe web view's resident memory: {memory:.0f} MiB.")


if __name__ == "__main__":
    main()
