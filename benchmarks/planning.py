"""How long the rebalancer plans for a large cluster that gives every plugin work. Needs no API server."""

import argparse
import resource
import sys
import time

from benchmarks import objects
from extender.cluster.state import Cluster
from extender.model.pod.footprint import REQUIRED
from extender.model.policy import Policy
from extender.placement.profiles import OurSchedulers
from extender.rebalance.planning.planner import Scheduling, plan_round
from extender.rebalance.state.census import Census
from tests.harness import builders
from tests.harness.builders import NO_SCHEDULE, app_budget
from tests.harness.rebalance_policies import policy_of

SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
LOW = {"thresholds": {"pods": 10}, "targetThresholds": {"pods": 27}}
NOWHERE_TO_GO = "LowNodeUtilization, only tainted nodes under"
POLICIES = {
    "DefragmentGPUs": {"DefragmentGPUs": {}},
    "DefragmentGPUs, every node wanted free": {"DefragmentGPUs": {"pendingPods": False, "freeNodes": 10**6}},
    "LowNodeUtilization": {"LowNodeUtilization": LOW},
    NOWHERE_TO_GO: {"LowNodeUtilization": LOW | {"thresholds": {"pods": 0}}},
    "HighNodeUtilization": {"HighNodeUtilization": {"thresholds": {"pods": 10}}},
    "HighNodeUtilization, most nodes under": {"HighNodeUtilization": {"thresholds": {"pods": 30}}},
    "topology spread": {SPREAD: {"constraints": ["DoNotSchedule", "ScheduleAnyway"]}},
    "ten plugins at once": {
        "RemovePodsViolatingNodeTaints": {},
        "RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [REQUIRED]},
        "RemovePodsViolatingInterPodAntiAffinity": {},
        "RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 100},
        "RemoveFailedPods": {},
        "PodLifeTime": {"maxPodLifeTimeSeconds": 3600, "labelSelector": {"matchLabels": {"app": "app-206"}}},
        "DefragmentGPUs": {},
        "RemoveDuplicates": {},
        SPREAD: {"constraints": ["ScheduleAnyway"]},
        "LowNodeUtilization": LOW,
    },
}
MIN_NODES = 200
SERVABLE_PENDING = 100
THIN_PODS = 5
HUGE_LAYERS = 3  # of the thirty pods per node, how many belong to one Deployment


def cluster_objects(nodes):
    """A tenth of the nodes are thin and a few tainted. Every node has GPUs in use, and large pods wait."""
    for index in range(nodes):
        node = objects.fat_node(index)
        node["spec"]["taints"] = NO_SCHEDULE if index % 1000 == MIN_NODES - 1 else []
        yield node
    for index in range(3):
        yield builders.node(f"control-plane-{index}", zone=f"zone-{index}", taints=NO_SCHEDULE)
    budgeted = set()
    for index in range(nodes * objects.PODS_PER_NODE):
        pod = running_pod(index, nodes)
        # As a network plugin would, so that no two pods have the same template.
        pod["metadata"]["annotations"]["example.com/pod-ip"] = str(index)
        yield pod
        if (app := pod["metadata"]["labels"]["app"]) not in budgeted:
            budgeted.add(app)
            allowance = app_budget(app, nodes if app == "huge" else objects.REPLICAS // 2)
            allowance["metadata"]["namespace"] = pod["metadata"]["namespace"]
            yield allowance
    for index in range(SERVABLE_PENDING + nodes):
        pod = objects.fat_pod(10**7 + index, gpus=8)
        if index >= SERVABLE_PENDING:  # these come first, and would take too many moves on any node
            pod["spec"]["containers"][0] = builders.container(gpus=8, cpu=f"{96_000 - index % 500}m")
            pod["spec"]["priority"] = 1
        yield pod


def running_pod(index, nodes):
    (layer, host), group, thin = divmod(index, nodes), index // objects.REPLICAS, nodes // 10
    if host < thin and layer >= THIN_PODS:
        host = thin + index * 7919 % (nodes - thin)
    if layer >= objects.PODS_PER_NODE - HUGE_LAYERS:
        return huge_deployments_pod(index, host - 6 if host % 27 == 26 else host)
    app, flaw, spec = {"app": f"app-{group}"}, group % 200, {}
    if group % 10 == 1:
        spec["topologySpreadConstraints"] = [builders.spread_constraint(app, hard=False)]
    if flaw in (2, 3):
        host -= host % 2  # replicas in pairs
    if flaw == 3:
        term = {"topologyKey": builders.HOSTNAME, "labelSelector": {"matchLabels": app}}
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
    if flaw == 4:
        elsewhere = {"matchExpressions": [{"key": builders.ZONE, "operator": "NotIn", "values": ["zone-0"]}]}
        spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [elsewhere]}}}
    pod = objects.fat_pod(index, node=objects.node_name(host), gpus=int(layer < 2), **spec)
    if flaw == 7 and index % 4 == 0:
        pod["status"]["containerStatuses"][0]["restartCount"] = 500
    if flaw == 8 and index % 4 == 0:
        pod["status"]["phase"] = "Failed"
    return pod


def huge_deployments_pod(index, host):
    constraints = [
        builders.spread_constraint({"app": "huge"}, hard=False),
        builders.spread_constraint({"app": "huge"}, key=builders.HOSTNAME, max_skew=3),
    ]
    pod = objects.fat_pod(
        index,
        node=objects.node_name(host),
        app="huge",
        namespace="huge",
        topologySpreadConstraints=constraints,
    )
    pod["metadata"]["labels"] = {"app": "huge"}
    return pod


def survey_of(nodes):
    census = Census(cluster := Cluster())
    kinds, seconds = {kind.name: kind for kind in census.kinds()}, 0.0
    for raw in cluster_objects(nodes):
        began = time.process_time()
        kinds[raw["kind"]].put(cluster, raw)
        seconds += time.process_time() - began
    survey = census.survey()
    sizes = f"{len(survey.nodes):,} nodes, {len(survey.residents):,} pods and {len(survey.budgets):,} budgets"
    print(f"{sizes}, read once in {seconds:.0f} s. Times are CPU seconds.\n")
    return survey


def measure(survey, name, steered):
    policy = policy_of(POLICIES[name], {"evictLocalStoragePods": True})
    scheduling = Scheduling(Policy(), OurSchedulers(("default-scheduler",) if steered else ()))
    began = time.process_time()
    moves = plan_round(survey, policy, scheduling).moves
    seconds = time.process_time() - began
    if steered and name != NOWHERE_TO_GO and (idle := POLICIES[name].keys() - {m.plugin for m in moves}):
        sys.exit(f"{name}: the cluster gave no work to {', '.join(sorted(idle))}")
    return f"{len(moves):,} | {seconds:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--policies", nargs="+", default=list(POLICIES), choices=list(POLICIES))
    args = parser.parse_args()
    if args.nodes < MIN_NODES:
        parser.error(f"--nodes must be at least {MIN_NODES}, for every plugin to have work")
    survey = survey_of(args.nodes)
    print("| policy | steered: moves | seconds | not steered: moves | seconds |\n|---|---|---|---|---|")
    for name in args.policies:
        print(f"| {name} | {measure(survey, name, True)} | {measure(survey, name, False)} |", flush=True)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
