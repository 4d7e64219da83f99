"""The verbs with --plan-ahead. The test turns the clock, and plays kube-scheduler and the API server."""

import itertools

from extender.actions.plan_ahead.service import PlanAhead
from extender.kube.api import Conflict
from tests.harness.builders import with_metadata
from tests.harness.in_process.jobs import InProcessJobs


class InProcessPlanAhead(InProcessJobs):
    def __init__(self, *objects, **options):
        super().__init__(**options)
        self._versions = itertools.count(1)
        self.write_faults = []  # (error, whether the write lands all the same), one per write
        self.restart()
        self.add(*objects)

    def restart(self):
        """It forgets what it has nominated."""
        if self.service.plan_ahead:
            self.cluster.pending.remove(self.service.plan_ahead)
        self.service.plan_ahead = PlanAhead(self.around, self, self.service.attempts, self.jobs.gangs.planner)
        self.add(*(raw for (kind, _), raw in self.api.objects.items() if kind == "Pod"))

    def add(self, *objects, watched=True):
        for raw in objects:
            super().add(with_metadata(raw, resourceVersion=str(next(self._versions))), watched=watched)

    def wait(self, seconds=1):
        """Two rounds, so that the first pods count as held up."""
        for _ in range(2):
            while self.service.plan_ahead.round():
                pass
            super().wait(seconds / 2)
        return self

    def queued(self):
        return {uid: pod.node for uid, pod in self.cluster.holds.queued.items()}

    def nominations(self):
        statuses = {name: raw.get("status", {}) for (kind, name), raw in self.api.objects.items()}
        return {name: node for name, each in statuses.items() if (node := each.get("nominatedNodeName"))}

    def metric(self, name, **labels):
        return self.service.metrics.registry.get_sample_value(f"kube_extender_{name}", labels)

    def outcomes(self, outcome):
        return self.metric("nominations_total", outcome=outcome)

    # In place of the client.

    async def read(self, kind, name, namespace=""):
        return await self.api.read(kind, name, namespace)

    async def nominate(self, pod, node, manager, before_sending):
        before_sending()
        stored = self.api.objects["Pod", pod.name]
        if stored["metadata"]["resourceVersion"] != pod.resource_version:
            raise Conflict("the pod has changed")
        error, lands = self.write_faults.pop(0) if self.write_faults else (None, True)
        if lands:
            fields = [{"manager": manager, "fieldsV1": {"f:status": {"f:nominatedNodeName": {}}}}]
            status = stored.get("status", {}) | {"nominatedNodeName": node}
            self.add(with_metadata(stored, managedFields=fields if node else []) | {"status": status})
        if error:
            raise error
