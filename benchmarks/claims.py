"""Verb latency and memory for DRA claims, beside a like cluster whose GPUs a device plugin lists."""

import argparse
import contextlib
import random
import time

from benchmarks import bed, objects
from benchmarks.latency import Caller
from benchmarks.scale import PATIENCE, interleaved_medians
from tests.harness import dra_builders as dra
from tests.harness.builders import CARDS, GPU
from tests.harness.dra_clusters import definitions
from tests.harness.waiting import wait_until

CHOOSY = f"device.capacity['{dra.NVIDIA}'].memory.isGreaterThan(quantity('20Gi'))"
TEMPLATES = {
    "a claim": dra.claim_template("any", namespace="team-1"),
    "a claim with a selector and matchAttribute": dra.claim_template(
        "choosy", dra.request("gpu", 2, CHOOSY), constraints=[dra.matching(dra.PCIE_ROOT)], namespace="team-1"
    ),
}


def cards_in_use(nodes, percent):
    """Each a node's number and a card's, for a pod with one GPU."""
    dice = random.Random(0)
    return [(node, card) for node in range(nodes) for card in range(8) if 100 * dice.random() < percent]


def seed_plain(plane, nodes, taken):
    bed.seed(plane, "minions", map(objects.plain_node, range(nodes)))
    running = (objects.fat_pod(n, node=objects.node_name(node), gpus=1) for n, (node, _) in enumerate(taken))
    bed.seed(plane, "pods", running)


def seed_claimed(plane, nodes, taken):
    def without_plugin(index):
        built = objects.plain_node(index)
        del built["status"]["allocatable"][GPU], built["status"]["capacity"][GPU]
        return built

    def published(index):
        product, mebibytes, (major, minor) = CARDS[("A100", "H100", "A10")[index % 3]]
        facts = product.replace("-", " "), f"{mebibytes}Mi", f"{major}.{minor}.0"
        return dra.nvidia_slice(objects.node_name(index), 8, *facts)

    def running(number):
        pod = objects.fat_pod(number, node=objects.node_name(taken[number][0]))
        return dra.claiming(pod, template="any", generated=f"{pod['metadata']['name']}-claim-0")

    def made_for(number):
        pod = running(number)
        made = dra.made_from(TEMPLATES["a claim"], pod, "claim-0")
        return dra.allocated(made, pod["spec"]["nodeName"], f"gpu-{taken[number][1]}", reserved_for=[pod])

    bed.seed(plane, "minions", map(without_plugin, range(nodes)))
    bed.seed(plane, "resourceslices", map(published, range(nodes)))
    bed.seed(plane, "pods", map(running, range(len(taken))))
    bed.seed(plane, "resourceclaims", map(made_for, range(len(taken))))
    bed.seed(plane, "resourceclaimtemplates", TEMPLATES.values())
    plane.api.create_all(definitions())


def synced(stack, plane, counts):
    extender = bed.extender(plane)
    stack.callback(extender.close)
    extender.start(until="/livez")

    def is_complete():
        time.sleep(0.5)
        is_fresh = extender.probe("/readyz") == 200 and not extender.metric("cache_kind_stale")
        return is_fresh and all(
            extender.metric("cache_objects", kind=kind) == n for kind, n in counts.items()
        )

    wait_until(is_complete, "the first sync", PATIENCE)
    return extender, bed.cpu_seconds(extender.process)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--percent-used", type=int, default=75)
    parser.add_argument("--cycles", type=int, default=1000)
    args = parser.parse_args()
    taken = cards_in_use(args.nodes, args.percent_used)
    with contextlib.ExitStack() as stack:
        planes = [stack.enter_context(bed.control_plane()) for _ in range(2)]
        seed_plain(planes[0], args.nodes, taken)
        seed_claimed(planes[1], args.nodes, taken)
        counts = {"nodes": args.nodes, "pods": len(taken)}
        plain, plain_sync = synced(stack, planes[0], counts)
        counts |= {"resourceslices": args.nodes, "resourceclaims": len(taken)}
        claimed, claimed_sync = synced(stack, planes[1], counts)
        print(f"{args.nodes:,} nodes of 8 GPUs, {len(taken):,} in use. {bed.machine(planes[0])}\n")
        print("| filter + prioritize, p50 | nodes offered | plain GPU pod (ms) | with claims (ms) | ratio |")
        print("|---" * 5 + "|")
        for offered in (min(500, args.nodes), args.nodes):
            callers = [Caller(plain.url, planes[0].certs, args.nodes, offered=offered)]
            callers += [
                Caller(claimed.url, planes[1].certs, args.nodes, offered=offered, template=template)
                for template in TEMPLATES.values()
            ]
            base, *medians = interleaved_medians(callers, args.cycles)
            for name, median in zip(TEMPLATES, medians, strict=True):
                print(f"| {name} | {offered:,} | {base:.2f} | {median:.2f} | {median / base:.2f} |")
        before, after = (bed.memory_mib(each.process) for each in (plain, claimed))
        print(f"\nResident memory: {before:.0f} MiB with a device plugin, {after:.0f} MiB with DRA.")
        print(f"CPU time of the first sync: {plain_sync:.1f} s and {claimed_sync:.1f} s.")


if __name__ == "__main__":
    main()
