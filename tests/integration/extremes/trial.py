"""Sends one object through the watch, the verbs, the scheduling cycle and the rebalancer's planner."""

import asyncio
import random

from extender.cluster.state import Cluster
from extender.kube import decoding
from extender.kube.informer import Informer
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.placement.cycle import Cycle
from extender.placement.profiles import OurSchedulers
from extender.placement.steps import complete
from extender.placement.survey.gpu_map import Appetite, map_gpus
from extender.rebalance.planning.deletion_costs import cost_changes
from extender.rebalance.planning.planner import Scheduling, plan_round
from extender.rebalance.state.census import Census
from extender.scheduler.intake import Intake
from extender.telemetry.metrics import Metrics
from tests.harness.builders import WEB, capped, gpu_node, pod
from tests.harness.in_process.watching import WatchingExtender
from tests.harness.rebalance_policies import policy_of
from tests.harness.share_builders import share_pod, shared_node, tenant
from tests.integration.extremes import objects

NAMES = ["whole", "shared", "odd", "untouched"]
_REBALANCING = {
    "DefragmentGPUs": {},
    "RemovePodsViolatingInterPodAntiAffinity": {},
    "RemovePodsViolatingNodeTaints": {},
    "RemovePodsViolatingTopologySpreadConstraint": {},
    "RemoveDuplicates": {},
}


class Trial:
    """A small cluster that shares GPUs. Nothing that is sent can be on the node `untouched`."""

    def __init__(self, recheck=False):
        self.extender = WatchingExtender(
            Policy.model_validate({"recheckStockRules": recheck}), shared_gpus=True
        )
        self.cluster, self.engine = self.extender.cluster, self.extender.service.engine
        self.cluster.pending.append(Intake(self.engine, {"default-scheduler"}, lambda name: True))
        self.census = Census(mirror := Cluster(shared_gpus=True))
        self._mirrors = {
            kind.name: Informer(None, kind, mirror, Metrics(), 30) for kind in self.census.kinds()
        }
        waiting = pod("waiting", gpus=8)
        waiting["metadata"]["uid"] = "waiting"
        self._setting = [
            *(
                gpu_node("whole", zone="a"),
                shared_node("shared", 2, zone="a"),
                gpu_node("untouched", card="T4", zone="b"),
            ),
            *(pod("web", node="whole", labels=WEB, gpus=4), tenant("tenant", "shared-0", 9000), waiting),
        ]

    async def store(self, *sent):
        """Returns the last as the API server has it."""
        for each in sent:
            stored = self.extender.api.put(each)
            self._mirrors[each["kind"]].put(decoding.decode(objects.as_json(stored)))
        await self.extender.watch()
        return stored

    async def ask_about(self, raw):
        """Every verb, in both wire forms. Returns the nodes that filter passed."""
        extender, nodes = self.extender, list(self.extender.api.objects["Node"].values())
        for verb in ("filter", "prioritize"):
            await self._post(verb, {"Pod": raw, "Nodes": {"items": nodes}})
        passed = (await self._post("filter", {"Pod": raw, "NodeNames": NAMES}))["NodeNames"]
        await self._post("prioritize", {"Pod": raw, "NodeNames": NAMES})
        bound = [each for each in extender.api.objects["Pod"].values() if "nodeName" in each["spec"]]
        await self._post(
            "preempt",
            {"Pod": raw, "NodeNameToVictims": {p["spec"]["nodeName"]: {"Pods": [p]} for p in bound}},
        )
        victims = {each["spec"]["nodeName"]: {"Pods": [{"UID": each["metadata"]["uid"]}]} for each in bound}
        await self._post("preempt", {"Pod": raw, "NodeNameToMetaVictims": victims})
        complete(Cycle(self.engine).plan([read_pod_info(raw, self.engine.policy)], 1, may_preempt=True))
        await extender.pass_time(1)
        return passed

    async def try_object(self, obj):
        """Afterwards an ordinary pod must still have the node that the object has nothing to do with."""
        stored = await self.store(*self._setting, obj)
        if obj["kind"] == "Pod" and "nodeName" not in obj["spec"]:
            passed = await self.ask_about(stored)
            await self.extender.bind(stored, passed[0] if passed and passed[0] != "untouched" else "whole")
            await self.extender.watch()
        for ordinary in (pod("plain", gpus=1), pod("urgent", gpus=8, priority=9, **capped(WEB, 1))):
            assert "untouched" in await self.ask_about(await self.store(ordinary))
        await self.ask_about(await self.store(share_pod("part", 12000, gpus=2, priority=9)))
        scheduling = Scheduling(self.engine.policy, OurSchedulers(("default-scheduler",)))
        plan_round(survey := self.census.survey(), policy_of(_REBALANCING), scheduling)
        cost_changes(survey, self.engine.policy)
        map_gpus(self.engine, Appetite(1000, 2**30))
        self.extender.api.delete(obj["kind"], obj["metadata"]["name"])
        await self.extender.watch()

    async def _post(self, verb, body):
        status, reply = await self.extender.post(verb, objects.as_json(body))
        error = reply.get("Error") if isinstance(reply, dict) else ""
        assert (status, error or "") == (200, ""), f"{verb}: {status} {error}"
        return reply


def generated(seed):
    dice = random.Random(seed)
    kind = dice.choices(list(objects.SIZES), weights=(7, 2, 1))[0]
    where = {"node": dice.choice((None, None, "whole", "shared")), "priority": dice.choice((0, 5))}
    return objects.extreme(kind, "odd", dice, **(where if kind == "Pod" else {}))


def run(obj, recheck=False):
    asyncio.run(Trial(recheck).try_object(obj))
