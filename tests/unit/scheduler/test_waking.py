"""The built-in scheduler tries a refused pod again only when that could help, and replicas only once."""

import asyncio
import random

import pytest

from extender.actions import reporter
from extender.actions.preemption.nominate_and_delete import NominateAndDelete
from extender.actions.preemption.preemptor import Preemptor
from extender.actions.reporter import Reporter, Waiting
from extender.kube.api import Forbidden
from extender.placement import rules
from extender.placement.decision import Placement
from extender.scheduler import unschedulable
from extender.telemetry.metrics import Metrics
from tests.harness.builders import (
    BUILT_IN,
    HOSTNAME,
    REQUIRED,
    WEB,
    ZONE,
    built_in_pod,
    capped,
    gang_member,
    gpu_node,
    pod,
    spread_constraint,
)
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.in_process.scheduler import InProcessScheduler


def full_cluster():
    """Each node has one GPU in use, and a small pod."""
    running = [
        pod(f"{kind}-{name}", node=name, gpus=int(kind == "gpu"))
        for name in "ab"
        for kind in ("gpu", "small")
    ]
    return InProcessScheduler(
        gpu_node("a", zone="x"), gpu_node("b", zone="x"), *running, pod("low", node="a", priority=-1)
    )


def test_replicas_that_fit_nowhere_share_one_attempt_and_its_reason():
    scheduler = full_cluster()

    assert (
        scheduler.plans_after(lambda: scheduler.create(*(built_in_pod(f"p{n}", gpus=8) for n in range(50))))
        == 1
    )
    reasons = {entry.reported.message for entry in scheduler.cluster.pending[0]._entries.values()}
    assert reasons == {"0/2 nodes are available: 2 Insufficient nvidia.com/gpu."}
    assert scheduler.plans_after(lambda: scheduler.cluster.remove_pod("gpu-b")) == 2
    assert scheduler.bound == {"p0": "b"}


@pytest.mark.parametrize(
    "waiting",
    [
        [built_in_pod(f"p{n}", gpus=8, cpu=n + 1) for n in range(5)],
        [built_in_pod(f"p{n}", cpu=n + 1, nodeSelector={"pool": "none"}) for n in range(5)],
        [
            built_in_pod(
                f"p{n}", gpus=8, cpu=n + 1, labels=WEB, topologySpreadConstraints=[spread_constraint(WEB)]
            )
            for n in range(5)
        ],
        [gang_member("train", n, 2, gpus=8) for n in range(2)],
    ],
    ids=["too large", "for other nodes", "too large, and spread", "a gang"],
)
def test_changes_that_cannot_help_wake_nobody(waiting):
    scheduler = full_cluster()
    assert scheduler.plans_after(lambda: scheduler.create(*waiting))
    with_image = gpu_node("a", zone="x")
    with_image["status"]["images"] = [{"names": ["new"], "sizeBytes": 1}]

    assert scheduler.plans_after(lambda: scheduler.cluster.remove_pod("small-a")) == 0
    assert scheduler.plans_after(lambda: scheduler.extender.add(with_image, pod("more", node="b"))) == 0
    assert scheduler.plans_after(lambda: scheduler.extender.add(gpu_node("tiny", gpus=1, zone="x"))) == 0
    roomy = [gpu_node(name, zone="x", labels={"pool": "none"}) for name in "cd"]
    assert scheduler.plans_after(lambda: scheduler.extender.add(*roomy))
    assert len(scheduler.bound) >= 2


def random_pod(dice, name, **options):
    labels = {"app": dice.choice("pq")}
    term = {
        "topologyKey": dice.choice((HOSTNAME, ZONE)),
        "labelSelector": {"matchLabels": {"app": dice.choice("pq")}},
    }
    constraints = dice.choice(
        (
            {},
            {"nodeSelector": {ZONE: dice.choice("xy")}},
            {"affinity": {dice.choice(("podAffinity", "podAntiAffinity")): {REQUIRED: [term]}}},
            {"topologySpreadConstraints": [spread_constraint(labels)]},
            capped(labels, 1),
        )
    )
    return pod(name, gpus=dice.choice((1, 4, 8)), **{"labels": labels} | constraints | options)


@pytest.mark.parametrize("seed", range(8))
def test_after_any_change_no_pod_that_fits_is_left_waiting(seed, monkeypatch):
    monkeypatch.setattr(unschedulable, "MAX_UNSCHEDULABLE_SECONDS", 10**9)
    monkeypatch.setattr("extender.scheduler.queue.MAX_UNSCHEDULABLE_SECONDS", 10**9)
    dice, scheduler, waited = random.Random(seed), InProcessScheduler(), 0
    cluster, engine = scheduler.cluster, scheduler.extender.service.engine
    for step in range(120):
        name, placed = dice.choice("abcd"), sorted(filter(cluster.placed, cluster.pods))
        match dice.randrange(8):
            case 0:
                scheduler.extender.add(gpu_node(name, gpus=dice.choice((4, 8)), zone=dice.choice("xy")))
            case 1 if dice.random() < 0.3:
                cluster.remove_node(name)
            case 2:
                scheduler.extender.add(random_pod(dice, f"foreign-{step}", node=name))
            case 3 | 4 | 5 if placed:
                cluster.remove_pod(dice.choice(placed))
            case _:
                scheduler.create(random_pod(dice, f"p{step}", schedulerName=BUILT_IN))
        for _ in range(10):  # one pod's bind can help another
            if not scheduler.plans_after():
                break
        for uid, entry in cluster.pending[0]._entries.items():
            if not cluster.placed(uid):
                waited += 1
                assert not engine.filter(entry.pod_info, cluster.nodes.all_slots(), rules.ALL).passing.any()

    assert min(waited, len(scheduler.bound)) > 5


class SlowApi:
    def __init__(self, refused=()):
        self.refused, self.written, self.under_way, self.most_at_once = refused, [], 0, 0

    async def read(self, kind, name, namespace):
        return {"metadata": {"uid": name, "resourceVersion": "1"}, "spec": {}, "status": {}}

    async def patch_status(self, name, *_):
        if name in self.refused:
            raise Forbidden("a webhook says no")
        self.written.append(name)

    async def create(self, kind, namespace, event):
        self.written.append(event["reason"])

    async def delete_pod(self, name, *_):
        self.under_way += 1
        self.most_at_once = max(self.most_at_once, self.under_way)
        await asyncio.sleep(0)
        self.under_way -= 1
        self.cluster.remove_pod(name)


def preempt_forty(api):
    placer = InProcessEngine(gpu_node("a"), *(pod(f"v{n}", node="a") for n in range(40)))
    api.cluster = cluster = placer.cluster
    placement = Placement(placer.read(pod("urgent")), "a", list(cluster.pods.values()))
    reports = Reporter(api, cluster, lambda _: True)
    preemptor = Preemptor(NominateAndDelete(api, reports), cluster, reports, Metrics())
    asyncio.run(preemptor.preempt([placement], lambda: True))


def test_victims_are_deleted_together_and_leave_turns_for_binds():
    preempt_forty(api := SlowApi())
    assert (api.most_at_once, api.cluster.pods) == (16, {})


def test_a_victim_that_cannot_be_deleted_spares_those_that_have_not_gone_yet():
    with pytest.raises(Forbidden):
        preempt_forty(api := SlowApi(refused={"v3"}))
    assert len(api.cluster.pods) > 20


def test_a_pod_whose_status_cannot_be_written_holds_up_no_other_report(monkeypatch):
    monkeypatch.setattr(reporter, "_RETRY_SECONDS", 3600)
    cluster, api = InProcessEngine(pod("odd"), pod("plain")).cluster, SlowApi(refused={"odd"})
    reports = Reporter(api, cluster, lambda _: True)

    async def report():
        running = asyncio.create_task(reports.run())
        for each in cluster.pods.values():
            reports.waiting(each, Waiting("no room"))
        await reports.drained()
        running.cancel()

    asyncio.run(report())

    assert api.written == ["plain", "FailedScheduling", "FailedScheduling"]


def test_a_replica_is_woken_for_room_that_was_reserved_after_it_was_parked():
    scheduler = InProcessScheduler(gpu_node("a", gpus=1), pod("victim", gpus=1, node="a"))
    scheduler.plans_after(
        lambda: scheduler.create(*(built_in_pod(name, gpus=1) for name in ("first", "second")))
    )
    cluster = scheduler.cluster

    cluster.begin_reserving(cluster.pods["second"].on("a", None))
    scheduler.plans_after(lambda: cluster.remove_pod("victim"))

    assert scheduler.bound == {"second": "a"}
