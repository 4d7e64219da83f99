"""The extender with its watches, on an API server in memory and a clock that the test turns."""

import itertools
from collections import deque

import orjson

from extender.actions.attempts import Attempts
from extender.actions.binder import Binder
from extender.actions.leadership import Alone
from extender.actions.nudger import Nudger
from extender.cluster.state import Cluster
from extender.kube.api import Conflict, Expired, NoAnswer, NotFound
from extender.kube.cache import FixedCache
from extender.kube.informer import Informer
from extender.kube.kinds import BUDGETS, NODES, PODS
from extender.model.policy import Policy
from extender.placement.engine import Engine
from extender.server.app import create_app
from extender.server.service import Service
from extender.telemetry.metrics import Metrics
from tests.harness.in_process.asgi import request

KINDS = NODES, PODS, BUDGETS


class MemoryApi:
    """Nodes, pods and budgets by name. A stored object is never changed in place."""

    def __init__(self):
        self.objects = {kind.name: {} for kind in KINDS}
        self.undelivered = {kind.name: deque() for kind in KINDS}
        self.expired = set()  # kinds whose next watch is answered 410
        self.events_per_watch = None
        self.bind_faults = deque()  # "refused", "lost request" or "lost reply", one for each write
        self._versions = itertools.count(1)

    def put(self, obj):
        version = str(next(self._versions))
        obj = obj | {"metadata": {"uid": f"uid-{version}", **obj["metadata"], "resourceVersion": version}}
        self.objects[obj["kind"]][obj["metadata"]["name"]] = obj
        self.undelivered[obj["kind"]].append({"type": "MODIFIED", "object": obj})
        return obj

    def delete(self, kind, name):
        self.undelivered[kind].append({"type": "DELETED", "object": self.objects[kind].pop(name)})

    async def read(self, kind, name, namespace=""):
        if name not in self.objects[kind.name]:
            raise NotFound(name)
        return self.objects[kind.name][name]

    async def patch(self, kind, name, namespace, changes):
        return self.put(await self.read(kind, name))

    async def bind(self, binding, before_sending):
        before_sending()
        fault = self.bind_faults.popleft() if self.bind_faults else None
        if fault in ("refused", "lost request"):
            raise (Conflict if fault == "refused" else NoAnswer)(fault)
        pod = await self.read(PODS, binding.name)
        named = (pod["metadata"]["uid"], pod["metadata"]["resourceVersion"])
        if "nodeName" in pod["spec"] or named != (binding.uid, binding.resource_version):
            raise Conflict("the pod has changed")
        self.put(pod | {"spec": pod["spec"] | {"nodeName": binding.node}})
        if fault:
            raise NoAnswer(fault)

    async def pages(self, kind, **_):
        self.undelivered[kind.name].clear()
        version = str(next(self._versions))
        yield {"metadata": {"resourceVersion": version}, "items": list(self.objects[kind.name].values())}

    async def watch(self, kind, *_, **__):
        if kind.name in self.expired:
            self.expired.remove(kind.name)
            raise Expired("too old")
        events = self.undelivered[kind.name]
        yield [events.popleft() for _ in range(len(events))[: self.events_per_watch]]


class WatchingExtender:
    """Nothing runs in the background: the test calls `watch` and `pass_time`."""

    def __init__(self, policy=None, decides=False, shared_gpus=False):
        self.now = 0.0
        self.api = api = MemoryApi()
        self.cluster = cluster = Cluster(clock=lambda: self.now, shared_gpus=shared_gpus)
        cluster.knows_pods = True
        engine, metrics, attempts = Engine(cluster, policy or Policy()), Metrics(), Attempts(cluster.clock)
        self.leadership = leadership = Alone()
        binder = Binder(engine, api, FixedCache(), attempts, leadership, metrics)
        nudger = Nudger(engine, api, leadership, metrics)
        self.service = Service(engine, FixedCache(), attempts, leadership, metrics, binder, nudger)
        self.service.decides = decides
        self._app = create_app(self.service)
        self._informers = [Informer(api, kind, cluster, metrics, 30, _no_pause) for kind in KINDS]

    async def watch(self):
        """One list or one watch of each kind."""
        for informer in self._informers:
            await informer.step()

    async def pass_time(self, seconds):
        self.now += seconds
        await self.service.binder.holds.sweep()
        await self.service.nudger.round()

    async def post(self, verb, body):
        encoded = body if isinstance(body, bytes) else orjson.dumps(body)
        return await request(self._app, "POST", f"/{verb}", [encoded])

    async def offer(self, verb, pod, names):
        return (await self.post(verb, {"Pod": pod, "NodeNames": names}))[1]

    async def bind(self, pod, node):
        """The reply's `Error`."""
        meta = pod["metadata"]
        body = {"PodName": meta["name"], "PodNamespace": meta["namespace"], "PodUID": meta["uid"]}
        return (await self.post("bind", body | {"Node": node}))[1]["Error"]


async def _no_pause(_seconds):
    pass
