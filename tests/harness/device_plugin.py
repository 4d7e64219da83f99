"""A stand-in for the kubelet and HAMi's device plugin on every node. It shares no code with the product.

Like the plugin, it is not told which pod is starting and learns that from the node's lock. Unlike the
plugin, it also knows the truth, keeps its own tally of each card, and lists what went wrong in `faults`.
"""

import contextlib
import json
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.harness.api import CACHED, ApiError
from tests.harness.builders import GPU
from tests.harness.share_builders import ALLOCATED, LOCK, PHASE, REGISTER, TO_ALLOCATE

STARTING = "spec.nodeName!=,status.phase=Pending"
POLL_SECONDS = 0.03
RETRIES = 1200


class DevicePlugin:
    """A context manager. Init containers are tallied as if they kept running."""

    def __init__(self, api):
        self.faults = []
        self.paused = set()  # nodes on which no pod starts
        self.started = {}  # pod name -> its (card, MiB, cores)
        self._api = api
        self._tally = defaultdict(list)  # card -> (pod's metadata, MiB, cores)
        self._running = set()  # UIDs
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(60)

    def _run(self):
        with ThreadPoolExecutor(8) as kubelets:
            while not self._stop.wait(POLL_SECONDS):
                with self._noting_faults():
                    by_node = defaultdict(list)
                    for pod in self._call("list", "Pod", fieldSelector=STARTING, **CACHED):
                        if pod["metadata"]["uid"] not in self._running:
                            by_node[pod["spec"]["nodeName"]].append(pod)
                    list(kubelets.map(self._start_in_turn, by_node.values()))

    def _start_in_turn(self, pods):
        for pod in pods:
            if pod["spec"]["nodeName"] not in self.paused:
                with self._noting_faults():
                    self._start(pod)

    @contextlib.contextmanager
    def _noting_faults(self):
        try:
            yield
        except Exception as error:
            if getattr(error, "status", None) != 404:  # deleted while it was starting
                self.faults.append(repr(error))

    def _call(self, method, *arguments, **options):
        """Waits out a restart of the API server."""
        for _ in range(RETRIES):
            try:
                return getattr(self._api, method)(*arguments, **options)
            except httpx.TransportError:
                pass
            except ApiError as error:
                if error.status in (400, 404, 409, 422):
                    raise
            if self._stop.wait(0.1):
                break
        raise TimeoutError("the API server did not come back")

    def _start(self, pod):
        meta, spec = pod["metadata"], pod["spec"]
        node = self._call("get", "Node", spec["nodeName"])["metadata"]
        containers = [*spec.get("initContainers", ()), *spec["containers"]]
        counts = [int(each["resources"].get("limits", {}).get(GPU, 0)) for each in containers]
        if any(counts) and REGISTER in node.get("annotations", {}):
            if meta.get("annotations", {}).get(PHASE) == "success":
                grants = _grants(meta["annotations"][ALLOCATED])
            else:
                grants = [each for count in counts if count for each in self._allocate(meta, node, count)]
            self._charge(meta, node, grants)
        self._call("mark_ready", meta["name"], meta["namespace"])
        self._running.add(meta["uid"])

    def _allocate(self, starting, node, count):
        """One container's cards: the first segment left on the pod that the lock names."""
        lock = node["annotations"].get(LOCK, "")
        if lock.split(",")[1:] != [starting["namespace"], starting["name"]]:
            self.faults.append(f"{starting['name']} started on {node['name']} under the lock {lock!r}")
            return []
        _, namespace, name = lock.split(",")
        marks = self._call("get", "Pod", name, namespace)["metadata"]["annotations"]
        segments = marks[TO_ALLOCATE].split(";")
        position = next(index for index, segment in enumerate(segments) if segment)
        grants, segments[position] = _grants(segments[position]), ""
        expected = (count, "allocating", node["name"])
        if (len({each[0] for each in grants}), marks[PHASE], marks["hami.io/vgpu-node"]) != expected:
            self.faults.append(f"{name} should have {expected}: {marks}")
        rest = ";".join(segments)
        changes = {TO_ALLOCATE: rest} | ({} if "NVIDIA" in rest else {PHASE: "success"})
        self._call("patch", "Pod", name, {"metadata": {"annotations": changes}}, namespace)
        if PHASE in changes:
            self._release(node["name"], [namespace, name])
        return grants

    def _release(self, node_name, holder):
        for _ in range(20):
            node = self._call("get", "Node", node_name)["metadata"]
            if node["annotations"].get(LOCK, "").split(",")[1:] != holder:
                return
            unlocked = {"resourceVersion": node["resourceVersion"], "annotations": {LOCK: None}}
            try:
                self._call("patch", "Node", node_name, {"metadata": unlocked})
                return
            except ApiError as error:
                if error.status != 409:
                    raise

    def _charge(self, meta, node, grants):
        cards = {each["id"]: each for each in json.loads(node["annotations"][REGISTER])}
        for uuid, mib, cores in grants:
            self._tally[uuid].append((meta, mib, cores))
            if _overfull(cards[uuid], self._tally[uuid]):
                self._tally[uuid] = users = [each for each in self._tally[uuid] if self._exists(each[0])]
                if _overfull(cards[uuid], users):
                    self.faults.append(f"{uuid} is overfull: {[(m['name'], *use) for m, *use in users]}")
        self.started[meta["name"]] = grants

    def _exists(self, meta):
        found = self._call("list", "Pod", meta["namespace"], fieldSelector=f"metadata.name={meta['name']}")
        return any(each["metadata"]["uid"] == meta["uid"] for each in found)


def _grants(text):
    records = [record.split(",") for record in text.replace(";", "").split(":") if record]
    return [(uuid, int(mib), int(cores)) for uuid, _, mib, cores in records]


def _overfull(card, users):
    _, memory, cores = zip(*users, strict=True)
    return len(users) > card["count"] or sum(memory) > card["devmem"] or sum(cores) > card["devcore"]
