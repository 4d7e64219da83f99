"""An openb trace in whole cards through the real kube-scheduler, beside `simulate` on the same arrivals."""

import argparse
import contextlib
import sys
import time
from pathlib import Path

from benchmarks import bed
from extender.model.policy import Policy
from extender.simulate.fill import FULL, arrival_order, fill, measure
from extender.simulate.objects import GPU, node_object, pod_object
from extender.simulate.openb import read_trace
from extender.simulate.stock import MostAllocated
from extender.simulate.study import OURS, PLACERS
from tests.harness import dra_builders as dra
from tests.harness.waiting import wait_until

PROFILE = "bench"
AS_CLAIMS = "as-claims"  # ours, with the GPUs handed out by DRA
ARMS = (OURS, AS_CLAIMS, "most-allocated", "stock")
FIGURES = ("allocated_at_100", "largest_placed", "first_refusal")
BATCH = 100
BATCH_SECONDS = 300


@contextlib.contextmanager
def scheduling(plane, arm):
    """Every arm scores all nodes, as the shipped configuration and `simulate` do."""
    profile = {"schedulerName": PROFILE}
    config = {"percentageOfNodesToScore": 100, "profiles": [profile]}
    with contextlib.ExitStack() as stack:
        if arm in (OURS, AS_CLAIMS):
            config = stack.enter_context(bed.extender(plane)).scheduler_config("--profile", PROFILE)
        elif arm == "most-allocated":
            resources = [each.model_dump() for each in MostAllocated.scoring.resources]
            strategy = {"scoringStrategy": {"type": "MostAllocated", "resources": resources}}
            profile["pluginConfig"] = [{"name": "NodeResourcesFit", "args": strategy}]
        stack.callback(plane.start_scheduler(config).kill)
        yield


def until_full(workload, pods):
    asked = 0
    for count, pod in enumerate(pods, 1):
        asked += pod.pod_type.gpu_milli
        if 100 * asked >= FULL * workload.gpu_milli:
            return pods[:count]
    return pods


def is_refused(pod):
    return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ()))


def drop_refused(api):
    """Wait until every pod is bound or refused, and delete the refused so that none is tried later."""

    def unbound():
        return api.list("Pod", fieldSelector="spec.nodeName=")

    wait_until(lambda: all(map(is_refused, unbound())), "the batch to be scheduled", BATCH_SECONDS)
    for pod in unbound():
        api.delete("Pod", pod["metadata"]["name"])


def cluster_objects(workload, as_claims):
    for machine in workload.machines:
        node = node_object(machine, shared=False)
        if as_claims and machine.cards:
            del node["status"]["allocatable"][GPU]
            yield dra.nvidia_slice(machine.name, machine.cards, machine.model)
        yield node
    if as_claims:
        yield dra.device_class()


def pod_objects(name, pod_type, as_claims):
    """A claim is made before its pod, so that pods enter the queue in the order of the trace."""
    pod = pod_object(name, pod_type)
    pod["spec"]["schedulerName"] = PROFILE
    if not (as_claims and pod_type.cards):
        return [pod]
    for side in pod["spec"]["containers"][0]["resources"].values():
        del side[GPU]
    return [dra.claim(name, dra.request(count=pod_type.cards)), dra.claiming(pod, claim=name)]


def replay(plane, arm, workload, pods):
    """Whether each pod was placed. They are created one at a time, which is the order of the queue."""
    plane.api.create_all(cluster_objects(workload, arm == AS_CLAIMS))
    with scheduling(plane, arm):
        for start in range(0, len(pods), BATCH):
            for number, request in enumerate(pods[start : start + BATCH], start):
                for each in pod_objects(f"pod-{number}", request.pod_type, arm == AS_CLAIMS):
                    plane.api.create(each)
            drop_refused(plane.api)
    nodes = plane.api.placements()
    plane.reset()
    return [bool(nodes.get(f"pod-{number}")) for number in range(len(pods))]


def cells(real, simulated):
    pairs = ((getattr(real, key), getattr(simulated, key)) for key in FIGURES)
    return [" / ".join("-" if value is None else f"{value:.2f}" for value in pair) for pair in pairs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=Path, required=True)
    parser.add_argument("--pods", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--arms", nargs="+", default=list(ARMS), choices=ARMS)
    args = parser.parse_args()
    workload = read_trace(args.nodes, args.pods).in_whole_cards()
    with bed.control_plane() as plane:
        print(f"In percent: kube-scheduler / simulate. {bed.machine(plane)}\n")
        print(
            f"| policy | seed | allocated at 100 % | {workload.largest_pod}-GPU pods placed | first refusal |"
        )
        print("|---" * 5 + "|")
        for seed in args.seeds:
            pods = until_full(workload, arrival_order(workload, seed))
            for arm in args.arms:
                began = time.monotonic()
                real, _ = measure(workload, pods, replay(plane, arm, workload, pods))
                print(f"{arm}: {len(pods)} pods in {time.monotonic() - began:.0f} s", file=sys.stderr)
                simulated = fill(
                    workload,
                    pods,
                    PLACERS[OURS if arm == AS_CLAIMS else arm](workload, Policy(), seed),
                    lambda done: None,
                )
                print(f"| {arm} | {seed} | {' | '.join(cells(real, simulated.figures))} |", flush=True)


if __name__ == "__main__":
    main()
