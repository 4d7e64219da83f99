"""The extender's verbs, over a cache that the test fills directly."""

import asyncio
import copy
import json
from typing import NamedTuple

from extender.actions.attempts import Attempts
from extender.actions.binder import Binder
from extender.actions.leadership import Alone
from extender.cluster.state import Cluster
from extender.kube.api import Conflict, NotFound
from extender.kube.cache import FixedCache
from extender.model.policy import Policy
from extender.placement.engine import Engine
from extender.server.app import create_app
from extender.server.service import Service
from extender.telemetry.metrics import Metrics
from tests.harness.builders import with_uid
from tests.harness.in_process.asgi import request
from tests.harness.in_process.engine import put

NAMES, OBJECTS = "names", "objects"


class Filtered(NamedTuple):
    passed: list
    resolvable: dict
    unresolvable: dict
    error: str


class LaggingApi:
    """Accepts binds and, like a watch that is behind, never tells the cluster state about them."""

    def __init__(self):
        self.objects = {}
        self.bindings = []
        self.annotations = {}  # of the last Binding, by pod name
        self.faults = []  # (error, whether the write lands all the same), one per bind

    async def read(self, kind, name, namespace=""):
        if (kind.name, name) not in self.objects:
            raise NotFound(f"no {name}")
        return self.objects[kind.name, name]

    async def bind(self, binding, before_sending):
        before_sending()
        stored = self.objects["Pod", binding.name]
        if stored["spec"].get("nodeName") or stored["metadata"]["uid"] != binding.uid:
            raise Conflict("precondition failed")
        error, lands = self.faults.pop(0) if self.faults else (None, True)
        if lands:
            stored["spec"]["nodeName"] = binding.node
            self.bindings.append((binding.uid, binding.node))
            self.annotations[binding.name] = binding.annotations or {}
        if error:
            raise error


class InProcessExtender:
    """The server's app, with a clock that the test sets through `now`.

    It acts as it would behind a live kube-scheduler, unless `offline`. `form` says whether requests carry
    node names or whole nodes, and `policy` is what the policy file would hold.
    """

    def __init__(self, *objects, form=NAMES, offline=False, policy=None, no_cluster=False, shared_gpus=False):
        self.form, self.now, self.api = form, 0.0, LaggingApi()
        self.cluster = Cluster(clock=lambda: self.now, shared_gpus=shared_gpus)
        engine = Engine(self.cluster, Policy.model_validate(policy or {}), offline=offline)
        self.service = service = Service(engine, FixedCache(), Attempts(lambda: self.now), Alone(), Metrics())
        if not no_cluster:
            self.cluster.knows_pods = True
            parts = service.cache, service.attempts, service.leadership, service.metrics
            service.binder = Binder(engine, self.api, *parts)
        self.app = create_app(service, max_body_mib=8)
        self.add(*objects, watched=not no_cluster)

    def add(self, *objects, watched=True):
        for raw in map(with_uid, objects):
            self.api.objects[raw["kind"], raw["metadata"]["name"]] = copy.deepcopy(raw)
            if watched:
                put(self.cluster, raw)

    def post(self, verb, body):
        return self.send("POST", f"/{verb}", [body if isinstance(body, bytes) else json.dumps(body).encode()])

    def send(self, method, path, chunks=(), headers=()):
        return asyncio.run(request(self.app, method, path, chunks, headers))

    def call(self, verb, body):
        reply = self.post(verb, body)
        assert reply.status == 200, reply
        return reply.body

    def offer(self, pod, names=None):
        names = names or [name for kind, name in self.api.objects if kind == "Node"]
        if self.form == NAMES:
            return {"Pod": with_uid(pod), "Nodes": None, "NodeNames": names}
        items = [self.api.objects["Node", name] for name in names]
        return {"Pod": with_uid(pod), "Nodes": {"items": items}, "NodeNames": None}

    def filter(self, pod, names=None):
        reply = self.call("filter", self.offer(pod, names))
        assert reply["Nodes" if self.form == NAMES else "NodeNames"] is None
        items = (reply["Nodes"] or {}).get("items", [])
        passed = reply["NodeNames"] or [item["metadata"]["name"] for item in items]
        return Filtered(passed, reply["FailedNodes"], reply["FailedAndUnresolvableNodes"], reply["Error"])

    def scores(self, pod, names=None):
        return {each["Host"]: each["Score"] for each in self.call("prioritize", self.offer(pod, names))}

    def winner(self, pod, names=None):
        (name,) = (name for name, score in self.scores(pod, names).items() if score == 10)
        return name

    def bind(self, name, node, uid=None):
        namespace = self.api.objects.get(("Pod", name), {}).get("metadata", {}).get("namespace", "default")
        body = {"PodName": name, "PodNamespace": namespace, "PodUID": uid or name, "Node": node}
        return self.call("bind", body)["Error"]

    def preempt(self, pod, victims, violations=None):
        """From and to victims' names by node. The reply also has each node's budget violations."""
        key = "NodeNameToMetaVictims" if self.form == NAMES else "NodeNameToVictims"
        offered = {
            node: {
                "Pods": [{"UID": n} if self.form == NAMES else self.api.objects["Pod", n] for n in names]
                or None,
                "NumPDBViolations": (violations or {}).get(node, 0),
            }
            for node, names in victims.items()
        }
        reply = self.call("preempt", {"Pod": with_uid(pod), key: offered})["NodeNameToMetaVictims"]
        return {
            node: ([victim["UID"] for victim in kept["Pods"]], kept["NumPDBViolations"])
            for node, kept in reply.items()
        }
