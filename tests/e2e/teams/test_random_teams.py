"""A seeded mix of teams, gangs and priorities comes to rest with every guarantee met."""

import random
import re
import time
from collections import Counter
from contextlib import suppress

import pytest

from tests.e2e.teams.support import every_change, peak_usage
from tests.harness.api import ApiError
from tests.harness.builders import gang, gpu_nodes, pod
from tests.harness.team_builders import team, teams

NODES = "abcdef"
SHAPES = [(1, 1)] * 3 + [(1, 2), (1, 4), (1, 8), (2, 4), (2, 8), (3, 2)]  # pods, and GPUs each
PRIORITIES = {}, {"priorityClassName": "teams-10"}, {"priorityClassName": "teams-1000"}
QUIET_SECONDS = 2
RETRY_SECONDS = 20  # a reclaim that loses a race for its room is tried again within this time


class Jobs:
    """Plays their controller: a job that loses a pod is deleted whole and made again."""

    def __init__(self, api):
        self.api, self.pods, self.runs = api, {}, Counter()

    def submit(self, name, size, gpus, **options):
        self.runs[name] += 1
        job = f"{name}r{self.runs[name]}"
        made = gang(job, size, gpus=gpus, **options) if size > 1 else [pod(f"{job}-0", gpus=gpus, **options)]
        self.pods[name] = {each["metadata"]["name"] for each in made}, (size, gpus), options
        self.api.create_all(made)

    def run_until_at_rest(self, looks_final):
        last, since = None, 0
        for _ in range(1200):
            now = self.api.placements()
            for name, (pods, shape, options) in list(self.pods.items()):
                if not pods <= now.keys():
                    self._delete(pods & now.keys(), options["namespace"])
                    self.submit(name, *shape, **options)
            if now != last:
                last, since = now, time.monotonic()
            elif time.monotonic() - since > (QUIET_SECONDS if looks_final() else RETRY_SECONDS):
                return
            time.sleep(0.1)
        pytest.fail(f"no rest: {self.runs}")

    def _delete(self, names, namespace):
        for name in names:
            with suppress(ApiError):  # it was a victim too
                self.api.delete("Pod", name, namespace)


def evictions_in_vain(cluster, changes):
    """The Events of victims that went for a pod which then did not start.

    A gang that loses its first member to a more urgent pod is deleted before the others can.
    """
    pods = [(each["type"], each["object"]["metadata"], each["object"]["spec"]) for each in changes]
    began = {meta["name"].rpartition("-")[0] for _, meta, spec in pods if spec.get("nodeName")}
    served = {
        meta["uid"]
        for change, meta, spec in pods
        if spec.get("nodeName") or (change == "DELETED" and meta["name"].rpartition("-")[0] in began)
    }
    events = cluster.events("Reclaimed")
    assert events
    return [e["message"] for e in events if re.search(r"for pod (\S+)", e["message"])[1] not in served]


@pytest.mark.long
@pytest.mark.parametrize("seed", range(1, 12))
def test_at_rest_each_team_has_its_guarantee_and_nobody_was_evicted_in_vain(start, seed):
    dice = random.Random(seed)
    guarantees = dict(
        zip(("red", "green", "blue"), dice.choice([(16, 16, 16), (8, 16, 24), (12, 20, 10)]), strict=True)
    )
    caps = {name: gpus + dice.choice((8, 24, 32)) for name, gpus in guarantees.items()}
    policy = teams(
        *(team(name, guarantees[name], caps[name]) for name in caps), eviction={"maxPodsPerMinute": 1000}
    )
    cluster = start(policy, *gpu_nodes(NODES, card="H100"), more_flags=["--plan-ahead"] if seed % 2 else [])
    jobs = Jobs(cluster.api)

    with every_change(cluster.api) as changes:
        for name, guaranteed in guarantees.items():
            # With as many 1-GPU pods as its guarantee, some of a team's demand always fits.
            shapes = [dice.choice(SHAPES) for _ in range(10)] + [(1, 1)] * guaranteed
            for number, shape in enumerate(shapes):
                jobs.submit(f"{name}{number}", *shape, namespace=name, **dice.choice(PRIORITIES))
            if name == "red":  # so that there is a borrower
                jobs.run_until_at_rest(lambda: True)
        jobs.run_until_at_rest(lambda: Counter(cluster.usage()) >= Counter(guarantees))

    usage, peaks = cluster.usage(), peak_usage(changes)
    assert all(usage.get(name, 0) >= guarantees[name] for name in guarantees), (usage, guarantees)
    assert all(peaks[name] <= caps[name] for name in caps), (peaks, caps)
    assert evictions_in_vain(cluster, changes) == []
