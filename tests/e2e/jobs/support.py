"""A cluster on which jobs run, and what can be seen of them."""

import json

from tests.harness.builders import pod
from tests.harness.cluster import ClusterWithExtender
from tests.harness.waiting import wait_until

BEHIND = ("--behind-scheduler", "default-scheduler")
EVICTING = (*BEHIND, "--evict-for", "gangs")
URGENT = {"priorityClassName": "jobs-urgent"}
HOLD_SOON = {"queueing": {"holdAfter": "1s"}}
HELD_ROOM = "kube-extender.io/held-room"


class JobsCluster(ClusterWithExtender):
    probes = 0

    def bound(self, prefix=""):
        return {
            name: node for name, node in self.api.placements().items() if node and name.startswith(prefix)
        }

    def wait_whole(self, job, size):
        """The nodes of its pods."""
        wait_until(lambda: len(self.bound(f"{job}-")) == size, lambda: f"{job} to start: {self.state()}")
        return sorted(self.bound(f"{job}-").values())

    def state(self):
        return {name: node or self.api.refusal(name) for name, node in self.api.placements().items()}

    def living(self, prefix=""):
        names = (each["metadata"] for each in self.api.list("Pod"))
        return {m["name"] for m in names if m["name"].startswith(prefix) and "deletionTimestamp" not in m}

    def end(self, *names):
        for name in names:
            self.api.delete("Pod", name)

    def succeed(self, *names):
        for name in names:
            self.api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, subresource="status")

    def held(self, annotation=HELD_ROOM):
        """The stored records, by node."""
        marks = {n["metadata"]["name"]: n["metadata"].get("annotations", {}) for n in self.api.list("Node")}
        return {name: json.loads(each[annotation])[0] for name, each in marks.items() if annotation in each}

    def wait_held(self, count):
        wait_until(lambda: len(self.held()) == count, lambda: f"{count} held nodes, not {self.held()}")
        return set(self.held())

    def wait_event(self, name, reason, containing=""):
        def found():
            events = self.api.list("Event", fieldSelector=f"involvedObject.name={name},reason={reason}")
            return next((each["message"] for each in events if containing in each["message"]), None)

        return wait_until(found, f"a {reason} Event on {name} with {containing!r}", timeout=60)

    def settle(self):
        """Returns once kube-scheduler has tried every pod so far again."""
        for _ in range(3):
            self.probes += 1
            self.place(pod(name := f"probe-{self.probes}", cpu="1m"))
            self.end(name)  # which makes it try every waiting pod again
