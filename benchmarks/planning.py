"""How long the rebalancer plans for a large cluster that gives every plugin work. Needs no API server."""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

from benchmarks import objects
from extender.cluster.state import Cluster
from extender.model.policy import Policy
from extender.rebalance.census import Census
from extender.rebalance.destinations import Steerable
from extender.rebalance.planner import Scheduling, plan_round
from extender.rebalance.policy import read_rebalance_policy
from tests.harness import builders

DESCHEDULE = {
    "RemovePodsViolatingNodeTaints": {},
    "RemovePodsViolatingNodeAffinity": {
        "nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]
    },
    "RemovePodsViolatingInterPodAntiAffinity": {},
    "RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 100},
    "RemoveFailedPods": {},
    "PodLifeTime": {"states": ["ImagePullBackOff"]},
}
BALANCE = {
    "DefragmentGPUs": {},
    "RemoveDuplicates": {},
    "RemovePodsViolatingTopologySpreadConstraint": {"constraints": ["ScheduleAnyway"]},
    "LowNodeUtilization": {"thresholds": {"pods": 10}, "targetThresholds": {"pods": 27}},
}
POLICIES = {
    "DefragmentGPUs": ({}, {"DefragmentGPUs": {}}),
    "LowNodeUtilization": ({}, {"LowNodeUtilization": BALANCE["LowNodeUtilization"]}),
    "HighNodeUtilization": ({}, {"HighNodeUtilization": {"thresholds": {"pods": 10}}}),
    "ten plugins at once": (DESCHEDULE, BALANCE),
}
PENDING = 100
THIN_PODS = 5


def cluster_objects(nodes):
    """A tenth of the nodes are thin and a few tainted. Every node has a GPU in use, and large pods wait."""
    for index in range(nodes):
        node = objects.fat_node(index)
        node["spec"]["taints"] = [{"key": "drain", "effect": "NoSchedule"}] if index % 500 == 499 else []
        yield node
    thin = nodes // 10
    for index in range(nodes * objects.PODS_PER_NODE):
        layer, host = divmod(index, nodes)
        if host < thin and layer >= THIN_PODS:
            host = thin + index * 7919 % (nodes - thin)
        app = f"app-{index // objects.REPLICAS}"
        spreads = index // objects.REPLICAS % 10 == 1
        spec = {"topologySpreadConstraints": [builders.spread_constraint({"app": app}, hard=False)] * spreads}
        yield objects.fat_pod(index, node=objects.node_name(host), gpus=int(layer < 2), **spec)
    for index in range(PENDING):
        yield objects.fat_pod(10**7 + index * objects.REPLICAS + 1, gpus=8)


def policy_of(deschedule, balance):
    evictor = {"name": "DefaultEvictor", "args": {"evictLocalStoragePods": True}}
    profile = {
        "pluginConfig": [
            evictor,
            *({"name": name, "args": args} for name, args in (deschedule | balance).items()),
        ],
        "plugins": {"deschedule": {"enabled": list(deschedule)}, "balance": {"enabled": list(balance)}},
    }
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "policy.json"
        document = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [profile]}
        path.write_text(json.dumps(document))
        return read_rebalance_policy(path)


def survey_of(nodes):
    census = Census(cluster := Cluster())
    kinds, seconds = {kind.name: kind for kind in census.kinds()}, 0.0
    for raw in cluster_objects(nodes):
        began = time.perf_counter()
        kinds[raw["kind"]].put(cluster, raw)
        seconds += time.perf_counter() - began
    print(f"{nodes:,} nodes and {len(census.residents):,} pods, read once in {seconds:.0f} s.\n")
    return census.survey()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--policies", nargs="+", default=list(POLICIES), choices=list(POLICIES))
    args = parser.parse_args()
    survey = survey_of(args.nodes)
    print("| policy | steered: moves | seconds | not steered: moves | seconds |\n|---|---|---|---|---|")
    for name in args.policies:
        cells = []
        for schedulers in (("default-scheduler",), ()):
            began = time.perf_counter()
            plan = plan_round(survey, policy_of(*POLICIES[name]), Scheduling(Policy(), Steerable(schedulers)))
            cells += [f"{len(plan.moves):,}", f"{time.perf_counter() - began:.1f}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
