"""The verbs with gangs and held room. The test turns the clock and plays kube-scheduler."""

import asyncio
from dataclasses import replace

from extender.actions.jobs.job_evictor import JobEvictor
from extender.actions.jobs.job_service import JobService
from extender.actions.jobs.surroundings import Surroundings
from extender.actions.jobs.waiting_pods import WaitingPods
from extender.actions.preemption.reserve_and_evict import ReserveAndEvict
from extender.kube.api import Forbidden
from extender.model.parsing.times import timestamp_text
from tests.harness.builders import terminating, with_metadata
from tests.harness.dra_builders import made_from
from tests.harness.in_process.engine import drop
from tests.harness.in_process.extender import InProcessExtender

START = 1_800_000_000  # the wall clock when `now` is 0
MINUTE, HOUR = 60, 3600


def aged(seconds, *pods):
    """The pods as made, or started, so long before START."""
    return [with_metadata(each, creationTimestamp=timestamp_text(START - seconds)) for each in pods]


class InProcessJobs(InProcessExtender):
    """Nothing runs in the background: `wait` runs the rounds. An evicted pod terminates until `end`."""

    def __init__(self, *objects, evict_for=(), **options):
        super().__init__(**options)
        self.events, self.evicted, self.guarded, self.over_quota = [], [], set(), set()
        self.messages = {}
        self.cluster.wall_clock = lambda: START + self.now
        service, engine = self.service, self.service.engine
        waiting = WaitingPods(engine, ["default-scheduler"])
        self.around = Surroundings(engine, waiting, service.cache, service.leadership, service.metrics, self)
        means = ReserveAndEvict(engine, self, self)
        evictor = JobEvictor(self.around, means, self, evict_for) if evict_for else None
        service.jobs = self.jobs = JobService(self.around, evictor=evictor)
        self.add(*objects)

    def add(self, *objects, watched=True):
        for raw in objects:
            is_new = "creationTimestamp" not in raw["metadata"]
            super().add(*(aged(-self.now, raw) if is_new else [raw]), watched=watched)

    def wait(self, seconds=1):
        async def rounds():
            await self.jobs.tend_gangs()
            await self.jobs.room.round()
            await self.jobs.clear_remnants()
            if self.jobs.claims:
                await self.jobs.claims.round()
            if self.jobs.reclaimer:
                await self.jobs.reclaimer.round()
            while not self.around.errands.empty():
                await self.around.errands.get_nowait()

        self.now += seconds
        self._make_claims()
        asyncio.run(rounds())
        return self

    def _make_claims(self):
        """What the claim controller does for each waiting pod that names a template."""
        for (kind, name), raw in list(self.api.objects.items()):
            is_served = kind == "Pod" and not raw["spec"].get("nodeName") and name not in self.over_quota
            for entry in raw["spec"].get("resourceClaims", ()) if is_served else ():
                template = self.api.objects.get(
                    ("ResourceClaimTemplate", entry.get("resourceClaimTemplateName"))
                )
                if template:
                    self.add(made_from(template, raw, entry["name"]))

    def end(self, *names):
        for name in names:
            del self.api.objects["Pod", name]
            self.cluster.remove_pod(name)

    def offered(self, name, nodes=None):
        """The nodes that filter passes for a pod that exists."""
        return self.filter(self.api.objects["Pod", name], nodes and list(nodes)).passed

    def refusal(self, name):
        (reason,) = set(self.filter(self.api.objects["Pod", name]).unresolvable.values())
        return reason

    def planned(self):
        return {uid: pod.node for uid, pod in self.cluster.holds.planned.items()}

    def held(self):
        """Whom each node is held for."""
        return {node: each.job.rpartition("=")[2] for node, each in self.cluster.holds.held().items()}

    def release_claims_of(self, *names):
        """What the claim controller does once a pod made by `holding` has ended."""
        for name in names:
            drop(self.cluster, self.api.objects.pop(("ResourceClaim", f"{name}-gpus")))

    # In place of the Reporter, the Reserver and the Evictor.

    async def reserve(self, node, reservation):
        known = self.cluster.nodes.get(node)
        self.cluster.set_node(replace(known, reservations=(*known.reservations, reservation)))

    async def cancel(self, node, uid):
        known = self.cluster.nodes.get(node)
        self.cluster.set_node(
            replace(known, reservations=tuple(r for r in known.reservations if r.uid != uid))
        )

    def event(self, pod, reason, message, kind="Normal"):
        self.events.append((pod.name, reason))
        self.messages[pod.name, reason] = message

    def check(self):
        pass

    async def evict(self, pod, dry_run):
        if pod.name in self.guarded:
            raise Forbidden("a webhook said no")
        if not dry_run:
            self.evicted.append(pod.name)
            self.add(terminating(self.api.objects["Pod", pod.name]))
        return True
