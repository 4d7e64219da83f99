"""A burst with exactly enough room, and what must be true once it is over."""

from collections import Counter

from tests.harness.api import CACHED
from tests.harness.builders import GPU, capped, gpu_node, pod
from tests.harness.cluster import refusals
from tests.harness.replicas import post
from tests.harness.waiting import wait_until

TRAINER = {"app": "trainer"}
CAP = 10


class CappedTrainers:
    """Packing pulls each pod to the fullest node, and on most nodes only our cap says when to stop.

    Another workload needs the same members to go through `survive`.
    """

    def __init__(self, size=500):
        self.size = size

    def objects(self):
        nodes = [gpu_node(f"gpu-{i}", gpus=16 if i % 5 else CAP) for i in range(self.size // CAP)]
        trainers = [pod(f"trainer-{i}", gpus=1, **capped(TRAINER, CAP)) for i in range(self.size)]
        return [*nodes, *trainers, pod("bystander", gpus=2, node="gpu-1")]

    def disturb(self, api):
        """A change that only the watch or a list can tell the extender about."""
        api.delete("Pod", "bystander")

    def assert_not_overcommitted(self, api):
        assert set(_trainers_by_node(api).values()) == {CAP}
        assert min(_free_gpus(api).values()) >= 0

    def probes(self, api):
        """Pods, each with the nodes that pass for it. Between them they pin every node's counts."""
        free, trainers = _free_gpus(api), _trainers_by_node(api)
        for gpus in {count + extra for count in free.values() for extra in (0, 1)}:
            yield pod("probe", gpus=gpus), {node for node in free if free[node] >= gpus}
        for cap in (CAP, CAP + 1):
            yield pod("probe", **capped(TRAINER, cap)), {node for node in free if trainers[node] < cap}


def _unbound(api):
    return api.count("Pod", fieldSelector="spec.nodeName=,spec.schedulerName=default-scheduler", **CACHED)


def _trainers_by_node(api):
    return Counter(api.placements(labelSelector="app=trainer").values())


def _free_gpus(api):
    free = {node["metadata"]["name"]: int(node["status"]["allocatable"][GPU]) for node in api.list("Node")}
    for each in api.list("Pod", fieldSelector="spec.nodeName!="):
        free[each["spec"]["nodeName"]] -= int(each["spec"]["containers"][0]["resources"]["requests"][GPU])
    return free


def survive(replicas, workload, fault):
    """Run the workload through one of `faults`, and check the outcome."""
    api = replicas.api
    api.create_all(workload.objects())
    for replica in replicas.running():
        replica.catch_up()
        replica.proxy.faults.write_delay = 0.2  # so that the fault finds binds in flight
    replicas.start_scheduler()
    wait_until(lambda: replicas.binds_sent() >= workload.size // 10, "the burst to begin")

    with fault(replicas):
        assert replicas.binds_sent() < workload.size, "the fault came after the burst"
        if disturbed := replicas.plane.apiserver.running:
            workload.disturb(api)
    if not disturbed:
        workload.disturb(api)

    wait_until(lambda: not _unbound(api), lambda: f"{_unbound(api)} more binds", timeout=120)
    workload.assert_not_overcommitted(api)
    _assert_answers_match(replicas, list(workload.probes(api)))
    for replica in replicas.running():
        assert_a_relist_changes_nothing(replica)


def _assert_answers_match(replicas, probes):
    names = [node["metadata"]["name"] for node in replicas.api.list("Node")]
    for replica in replicas.running():
        replica.extender.write_policy({"recheckStockRules": True})

    def wrong():
        extender = replicas.leader().extender
        replies = [post(extender, "filter", {"Pod": probe, "NodeNames": names}) for probe, _ in probes]
        passed = [_not_refused(reply.json(), names) for reply in replies]
        return [nodes ^ expected for nodes, (_, expected) in zip(passed, probes, strict=True)]

    wait_until(lambda: not any(wrong()), lambda: f"filter to agree with a fresh list about {wrong()}")


def _not_refused(reply, names):
    """In decide mode only the winner is listed, and the others that pass go unmentioned."""
    return set(names) - refusals(reply).keys() if reply.get("NodeNames") else set()


def assert_a_relist_changes_nothing(replica):
    extender = replica.extender
    replica.catch_up()
    replica.wait_no_holds(state="binding")
    drift = extender.metric("cache_drift_total")
    relists = {kind: extender.metric("cache_relists_total", kind=kind) for kind in ("nodes", "pods")}

    replica.proxy.expire_watches("status")

    wait_until(
        lambda: all(extender.metric("cache_relists_total", kind=kind) > was for kind, was in relists.items()),
        "a relist",
    )
    assert extender.metric("cache_drift_total") == drift
