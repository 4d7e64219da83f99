"""A cluster that teams share. Pods name default-scheduler, which is kube-scheduler or the built-in one."""

import json
from collections import Counter
from contextlib import contextmanager

from tests.e2e.jobs.support import BEHIND, JobsCluster
from tests.harness.api import path_of
from tests.harness.builders import GPU
from tests.harness.waiting import wait_until

SCHEDULERS = {"kube-scheduler": BEHIND, "built-in": ("--scheduler-name", "default-scheduler")}
URGENT = {"priorityClassName": "teams-1000"}


def gpus_of(pod):
    return int(pod["spec"]["containers"][0]["resources"].get("limits", {}).get(GPU, 0))


class TeamsCluster(JobsCluster):
    def usage(self):
        """By namespace, on the nodes whose names have one letter."""
        totals = Counter()
        for pod in self.api.list("Pod"):
            if len(pod["spec"].get("nodeName", "")) == 1:
                totals[pod["metadata"]["namespace"]] += gpus_of(pod)
        return dict(+totals)

    def wait_usage(self, **expected):
        wait_until(lambda: self.usage() == expected, lambda: f"{expected}, not {self.usage()}", timeout=60)

    def events(self, reason):
        return self.api.list("Event", fieldSelector=f"reason={reason}")


@contextmanager
def every_change(api):
    """Gives a list, which at the end has each event about a pod in the API server's order."""
    changes, version = (
        [],
        api.request("GET", path_of("Pod"), params={"limit": 1})["metadata"]["resourceVersion"],
    )
    yield changes
    query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": 1}
    changes += map(json.loads, api.send("GET", path_of("Pod"), params=query).text.splitlines())


def peak_usage(changes):
    """The most GPUs that each namespace had at any moment."""
    bound, peaks = {}, Counter()
    for change in changes:
        pod = change["object"]
        bound.pop(pod["metadata"]["uid"], None)
        if change["type"] != "DELETED" and pod["spec"].get("nodeName"):
            team = pod["metadata"]["namespace"]
            bound[pod["metadata"]["uid"]] = team, gpus_of(pod)
            peaks[team] = max(peaks[team], sum(n for name, n in bound.values() if name == team))
    return peaks
