"""What must hold throughout the soak, judged from the API server alone."""

import json
import re
import threading
import time
from collections import Counter, defaultdict
from datetime import datetime

from benchmarks.soak.workload import CAPS, CARDS_PER_NODE, GPUS, NODES
from tests.harness.api import path_of

# Enough for a leader that was killed to be replaced, and for kube-scheduler's longest backoff.
GRACE_SECONDS = 45
_REROUTE_SECONDS = 5
_HOLDS = "kube-extender.io/held-room", "kube-extender.io/reservations"
_MODELS = {node: model for model, names in NODES.items() for node in names}


class Checks:
    """A context manager that follows every change of a pod, in the API server's order."""

    def __init__(self, api):
        self.faults = []
        self.seen = Counter()
        self.longest = Counter()  # seconds, for which something that has to pass has lasted
        self._api = api
        self._pods, self._bound_at, self._since, self._holds = {}, {}, {}, set()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(10)

    def poll(self):
        assert self._thread.is_alive(), "the watch of pods has ended"
        pods, now = dict(self._pods), time.monotonic()
        lasting = {*_half_started(pods.values()), *self._orphaned_holds(pods)}
        self._since = {each: self._since.get(each, now) for each in lasting}
        for (what, which), since in self._since.items():
            self.longest[what] = max(self.longest[what], now - since)
            if now - since > GRACE_SECONDS:
                self._fault(f"{what}: {which}")

    def missed_the_webhook(self, name, seconds_since_failover):
        """It fails open, so a pod may slip past while the API server still calls a replica that has gone."""
        self.seen["pods that missed the webhook"] += 1
        if seconds_since_failover > _REROUTE_SECONDS:
            self._fault(f"the webhook missed {name}")

    def judge_evictions(self, withdrawn):
        """The pod for which another was evicted has to start soon, unless its user gave up."""
        for event in self._api.list("Event"):
            if found := re.search(r"(?:by|for) pod ([0-9a-f-]{36})", event.get("message", "")):
                self.seen[f"pods {event['reason'].lower()}"] += 1
                evicted_at = datetime.fromisoformat(
                    event.get("eventTime") or event["firstTimestamp"]
                ).timestamp()
                wait = self._bound_at.get(found[1], float("inf")) - evicted_at
                if found[1] in withdrawn:
                    continue
                if wait > GRACE_SECONDS:
                    self._fault(f"evicted in vain, {wait:.0f} s: {event['message']}")
                else:
                    self.longest["from an eviction to the start"] = max(
                        self.longest["from an eviction to the start"], wait
                    )

    def _watch(self):
        version = self._api.request("GET", path_of("Pod"), params={"limit": 1})["metadata"]["resourceVersion"]
        while not self._stop.is_set():
            query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": 1, "labelSelector": GPUS}
            for change in map(
                json.loads, self._api.send("GET", path_of("Pod"), params=query).text.splitlines()
            ):
                version = change["object"]["metadata"]["resourceVersion"]
                self._saw(change["object"], is_gone=change["type"] == "DELETED")

    def _saw(self, pod, is_gone):
        meta, node = pod["metadata"], pod["spec"].get("nodeName")
        if is_gone:
            self._pods.pop(meta["uid"], None)
            return
        self._pods[meta["uid"]] = pod
        if node and meta["uid"] not in self._bound_at:
            self._bound_at[meta["uid"]] = time.time()
            self.seen[f"pods bound to {node.partition('-')[0]} nodes"] += 1
            if (
                json.loads(meta.get("annotations", {}).get("kube-extender.io/decision", "{}")).get("node")
                != node
            ):
                self._fault(f"no decision on {meta['name']}")
            if model := _MODELS.get(node):
                self._check_room(meta, node, model)

    def _check_room(self, meta, node, model):
        on_node = of_team = 0
        for pod in self._pods.values():
            gpus, where = int(pod["metadata"]["labels"][GPUS]), pod["spec"].get("nodeName")
            on_node += gpus * (where == node)
            of_team += gpus * (
                _MODELS.get(where) == model and pod["metadata"]["namespace"] == meta["namespace"]
            )
        if on_node > CARDS_PER_NODE:
            self._fault(f"overcommitted: {node} has {on_node} GPUs with {meta['name']}")
        if of_team > CAPS[model]:
            self._fault(f"cap passed: {meta['namespace']} has {of_team} {model} with {meta['name']}")
        self.seen["binds that reached a cap"] += of_team == CAPS[model]

    def _orphaned_holds(self, pods):
        for node in self._api.list("Node"):
            for key in _HOLDS:
                for record in json.loads(node["metadata"].get("annotations", {}).get(key, "[]")):
                    uids = tuple(record.get("uids") or [record["uid"]])
                    self.seen[f"records of {key.partition('/')[2]}"] += (key, uids) not in self._holds
                    self._holds.add((key, uids))
                    if not any(uid in pods and not pods[uid]["spec"].get("nodeName") for uid in uids):
                        yield (
                            "a hold outlives its owner",
                            f"{key} of {node['metadata']['name']} for {uids[0]}",
                        )

    def _fault(self, text):
        if text not in self.faults:
            self.faults.append(text)
            print(time.strftime("%X"), text, flush=True)


def _half_started(pods):
    gangs = defaultdict(set)
    for pod in pods:
        if name := pod["metadata"]["labels"].get("job-name"):
            gangs[name].add(bool(pod["spec"].get("nodeName")))
    return [("a gang is half started", name) for name, states in gangs.items() if len(states) == 2]
