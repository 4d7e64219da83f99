"""After any history of events, verbs and failures, the running state equals one rebuilt from scratch."""

import asyncio
import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from extender.cluster.pods import PodQuery, in_namespaces
from extender.cluster.state import Cluster
from extender.kube.kinds import NODES, PODS
from extender.model.node_annotations.reservations import ARRIVALS, RESERVATIONS, await_replacement, reserve
from extender.model.nodes import read_node
from extender.model.pod.record import read_pod
from extender.model.policy import Policy
from extender.model.selectors import selector_from_text
from tests.harness.builders import GPU, HOSTNAME, ZONE, capped, gpu_node, pod, spread_constraint
from tests.harness.in_process.watching import WatchingExtender

NAMES = [f"node-{i}" for i in range(22)]  # enough for the columns to grow
APPS = ("web", "db", "batch")
JOBS = ("", "train", "tune")
QUERIES = [
    PodQuery(in_namespaces(*namespaces), selector_from_text(text), counts_terminating)
    for namespaces, text, counts_terminating in [
        (("default",), "app=web", True),
        (("default",), "app=web", False),
        (("default", "other"), "app in (web,db)", False),
        (("other",), "app!=db", True),
    ]
]


class History:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rig = WatchingExtender(
            Policy.model_validate({"recheckStockRules": seed % 2 == 0}), seed % 3 == 0
        )
        self.api = self.rig.api

    async def step(self):
        steps = (self.change_node, self.add_pod, self.change_pod, self.schedule, self.preempt, self.watch)
        rarer = (self.wait, self.nominate, self.reserve, self.suppose)
        await self.random.choices([*steps, *rarer], weights=(3, 5, 4, 6, 1, 4, 1, 1, 1, 1))[0]()

    def some_node(self):
        pick = self.random.choice
        return gpu_node(pick(NAMES), gpus=pick((0, 4, 8)), zone=pick(("a", "b", None)))

    def some_pod(self):
        return self.random.choice(list(self.api.objects["Pod"].values()) or [self.api.put(pod("first"))])

    async def change_node(self):
        name = self.api.put(self.some_node())["metadata"]["name"]
        if self.random.random() < 0.3:
            self.api.delete("Node", name)

    async def add_pod(self):
        pick = self.random.choice
        name, labels = f"pod-{self.random.randrange(40)}", {"app": pick(APPS)}
        if name in self.api.objects["Pod"]:
            self.api.delete("Pod", name)
        spreading = {"labels": labels, "topologySpreadConstraints": [spread_constraint(labels)]}
        options = pick((capped(labels, 2), spreading)) | {"namespace": pick(("default", "other"))}
        made = pod(name, gpus=pick((0, 1, 4)), node=pick((None, None, pick(NAMES))), **options)
        made["metadata"]["annotations"]["job-name"] = pick(JOBS)
        self.api.put(made)

    async def change_pod(self):
        old = self.some_pod()
        change = self.random.choice(
            ({"labels": {"app": self.random.choice(APPS)}}, {"deletionTimestamp": "x"})
        )
        phase = self.random.choice(("Running", "Running", "Failed"))
        self.api.put(old | {"metadata": old["metadata"] | change, "status": {"phase": phase}})
        if phase == "Failed":  # which takes it out of the watch
            self.api.delete("Pod", old["metadata"]["name"])

    async def schedule(self):
        waiting, names = self.some_pod(), self.random.sample(NAMES, 6)
        offer = self.random.choice(({"NodeNames": names}, {"Nodes": {"items": [self.some_node()]}}))
        for verb in ("filter", "prioritize")[: self.random.randrange(3)]:
            assert (await self.rig.post(verb, {"Pod": waiting, **offer}))[0] == 200
        if self.random.random() < 0.7:
            faults = ("refused", "lost request", "lost reply")
            self.api.bind_faults.extend(self.random.choices(faults, k=self.random.choice((0, 0, 1, 3))))
            await self.rig.bind(waiting, names[0])

    async def preempt(self):
        victims = {}
        for each in self.api.objects["Pod"].values():
            if node := each["spec"].get("nodeName"):
                victims[node] = {"Pods": [{"UID": each["metadata"]["uid"]}]}
        urgent = pod("urgent", gpus=4, priority=9, **capped({"app": "web"}, 1))
        assert (await self.rig.post("preempt", {"Pod": urgent, "NodeNameToMetaVictims": victims}))[0] == 200

    async def nominate(self):
        self.api.put(
            self.some_pod() | {"status": {"nominatedNodeName": self.random.choice(("", *NAMES[:4]))}}
        )

    async def reserve(self):
        reserved, room = self.some_node(), reserve(read_pod(self.some_pod()), 2**32)
        reserved["metadata"]["annotations"] = RESERVATIONS.as_annotation((room,))
        arrival = await_replacement(read_pod(self.some_pod()), [], 2**32)
        reserved["metadata"]["annotations"] |= ARRIVALS.as_annotation((arrival,))
        self.api.put(reserved)
        if waiting := [each for each in self.rig.cluster.pods.values() if each.is_waiting]:
            self.rig.cluster.begin_reserving(replace(self.random.choice(waiting), node=NAMES[0]))

    async def suppose(self):
        """Nested what-ifs that put every promised pod on its node more than once, and end in a fault."""
        cluster, holds = self.rig.cluster, self.rig.cluster.holds
        promised = [
            *holds.nominated.values(),
            *holds.reserved(),
            *(each.pod for each in holds.assumed.values()),
        ]
        with pytest.raises(ZeroDivisionError), ExitStack() as nested:  # noqa: PT012
            for _ in range(self.random.randint(1, 3)):
                gone = self.random.sample(sorted(cluster.pods), min(len(cluster.pods), 4))
                sent = [] if cluster.transactions.open else [read_node(self.some_node())]
                what_if = nested.enter_context(cluster.what_if(gone, promised, sent))
                for uid in gone[:2]:
                    what_if.put_back(uid)
                for each in promised[:1]:
                    what_if.remove(each.uid)
                counted = [
                    each.uid
                    for slot in range(cluster.nodes.capacity)
                    for each in cluster.assumed.pods_on(slot)
                ]
                assert len(counted) == len(set(counted)) == cluster.assumed.requested("pods").sum()
            raise ZeroDivisionError

    async def watch(self):
        self.api.events_per_watch = self.random.choice((1, 5, None))
        if self.random.random() < 0.15:
            self.api.expired.add(self.random.choice(("Node", "Pod")))
        await self.rig.watch()

    async def wait(self):
        await self.rig.pass_time(self.random.choice((1, 11, 31)))

    async def settle(self):
        for uid in list(self.rig.cluster.holds.reserving):
            self.rig.cluster.end_reserving(uid)
        self.api.events_per_watch = None
        for _ in range(3):
            await self.rig.watch()
            await self.rig.pass_time(31)


def rebuilt_from_records(cluster):
    fresh = Cluster()
    for node in cluster.nodes:
        fresh.set_node(node)
    for record in cluster.pods.values():
        fresh.set_pod(record)
    for hold in cluster.holds.assumed.values():
        fresh.hold(hold.pod, hold.pod.node)
    for expected in cluster.holds.expected.values():
        fresh.expect(expected.pod, expected.pod.node)
    for nominee in cluster.holds.nominated.values():
        fresh.nominate(nominee, nominee.node)
    for placed in cluster.holds.reserving.values():
        assert cluster.holds.waits(placed.uid)
        fresh.begin_reserving(placed)
    return fresh


def rebuilt_from_a_list(api):
    fresh = Cluster()
    for kind in (NODES, PODS):
        for raw in api.objects[kind.name].values():
            kind.put(fresh, raw)
    return fresh


def view_of(cluster):
    """Everything by node name, since slots depend on the order of events."""
    nodes = cluster.nodes
    slots = nodes.slots_of(NAMES)
    view = {
        "slots in use": sorted(filter(None, nodes.names)),
        "pool": sorted(nodes.names[slot] for slot in nodes.all_slots()),
        "nodes": [nodes.get(name) for name in NAMES],
        "allocatable": nodes.allocatable_of(GPU)[slots].tolist(),
        "pods": {uid: record.node for uid, record in cluster.pods.items()},
        "holds": {uid: hold.pod.node for uid, hold in cluster.holds.assumed.items()},
        "expected on": {uid: expected.pod.node for uid, expected in cluster.holds.expected.items()},
        "nominated": {uid: each.node for uid, each in cluster.holds.nominated.items()},
        "reserved": sorted((each.uid, each.node) for each in cluster.holds.reserved()),
    }
    for job in (("default", f"job-name={name}") for name in JOBS):
        view[job] = [sorted(each.uid for each in members) for members in cluster.jobs[job]]
    view["GPU requests"] = dict(cluster.gpu_requests)
    for key in (ZONE, HOSTNAME):
        trait = nodes.label(key)
        view[key] = [trait.values[code] for code in trait.codes[slots]]
    for name, ledger in {"assumed": cluster.assumed, "expected": cluster.expected}.items():
        view[name] = {
            "size": ledger.size,
            "on nodes": [sorted(each.uid for each in ledger.pods_on(slot)) for slot in slots],
            "totals": [ledger.requested(resource)[slots].tolist() for resource in (GPU, "cpu", "memory")],
            "tallies": [ledger.count(query)[slots].tolist() for query in QUERIES],
            "index": [sorted(each.uid for each in ledger.pods.find(query)) for query in QUERIES],
        }
    return view


@pytest.mark.parametrize("seed", range(6))
def test_the_running_state_always_equals_one_rebuilt_from_scratch(seed, caplog):
    history, seen = History(seed), Counter()
    cluster = history.rig.cluster

    async def live():
        for _ in range(4):
            for _ in range(150):
                await history.step()
                assert view_of(cluster) == view_of(rebuilt_from_records(cluster))
                seen.update(holds=len(cluster.holds.assumed), expected=len(cluster.holds.expected))
                seen.update(
                    nominated=len(cluster.holds.nominated), reserved=len(list(cluster.holds.reserved()))
                )
                seen.update(
                    reserving=len(cluster.holds.reserving),
                    arrivals=sum(each.uid not in cluster.pods for each in cluster.holds.reserved()),
                    members=len(cluster.jobs["default", "job-name=train"].waiting),
                )
            await history.settle()
            assert view_of(cluster) == view_of(rebuilt_from_a_list(history.api))

    asyncio.run(live())

    assert min(seen.values()) > 0
    assert "a verb failed" not in caplog.text
