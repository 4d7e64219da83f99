"""The soak's cluster, and the users and job controller that keep it busy."""

import contextlib
import itertools
import time
from collections import defaultdict
from dataclasses import dataclass

from tests.harness import builders as build
from tests.harness import dra_builders as dra
from tests.harness.api import ApiError
from tests.harness.share_builders import share_pod, shared_node
from tests.harness.team_builders import team

TEAMS = "red", "green", "blue"
# By model: a device plugin lists the H100s, and a DRA driver the A100s.
NODES = {"H100": [f"plugin-{n}" for n in range(8)], "A100": [f"dra-{n}" for n in range(4)]}
GUARANTEES, CAPS = {"H100": 16, "A100": 8}, {"H100": 40, "A100": 24}
CARDS_PER_NODE = 8
GPUS = "soak/gpus"  # a label, by which the checks count
_SHAPES = [(1, 1)] * 4 + [(1, 2), (1, 4), (1, 8), (2, 4), (2, 8), (3, 2), (3, 8)]  # pods, and GPUs each
_PRIORITIES = [{}] * 6 + [{"priorityClassName": "high"}] * 2 + [{"priorityClassName": "urgent"}]
_MOST_JOBS = 45
_RUN_SECONDS = 5, 40


def policy():
    claimed = {"models": ["A100"], "guaranteed": GUARANTEES["A100"], "max": CAPS["A100"]}
    return {
        "teams": [team(name, GUARANTEES["H100"], CAPS["H100"], more=[claimed]) for name in TEAMS],
        "queueing": {"holdAfter": "10s"},
    }


def fleet():
    yield from build.gpu_nodes(NODES["H100"], card="H100")
    yield from (shared_node(f"shared-{n}", 2) for n in range(2))
    yield dra.device_class()
    for name in NODES["A100"]:
        yield from (build.node(name), dra.nvidia_slice(name, product="NVIDIA A100-SXM4-80GB"))
    yield from (build.priority_class("high", 10), build.priority_class("urgent", 1000))


def standing_objects():
    """The Deployments are for the rebalancer, which moves only pods that have a controller."""
    for name in TEAMS:
        yield from (
            dra.claim_template(f"gpus-{n}", dra.request(count=n), namespace=name) for n in (1, 2, 4, 8)
        )
        options = {"labels": {"app": "serve", GPUS: "1"}, "schedulerName": "kube-extender"}
        yield build.deployment(
            "serve", 3, namespace=name, gpus=1, **options, **build.annotations(gpu_models="H100")
        )


@dataclass
class _Job:
    namespace: str
    pods: list[str]
    seconds: float
    ends_at: float | None = None


class Users:
    """A job runs for a while once it is whole, and is deleted when it loses a pod."""

    def __init__(self, api, dice):
        self.finished = 0
        self.withdrawn = set()  # the UIDs of pods that were deleted while they waited
        self._api, self._dice = api, dice
        self._jobs, self._serial = {}, itertools.count()

    @property
    def are_done(self):
        return not self._jobs

    def submit(self):
        """The names of the pods that missed the webhook. Their job is given up."""
        dice, missed = self._dice, []
        if dice.random() < 0.03:
            self._api.patch(
                "Deployment", "serve", {"spec": {"replicas": dice.randrange(9)}}, dice.choice(TEAMS)
            )
        if len(self._jobs) < _MOST_JOBS:
            name, namespace = f"job{next(self._serial)}", dice.choice(TEAMS)
            # The webhook has to send each of them to us.
            pods = self._pods(
                name, namespace=namespace, terminationGracePeriodSeconds=2, **dice.choice(_PRIORITIES)
            )
            made = list(map(self._api.create, pods))
            names = [each["metadata"]["name"] for each in made]
            self._jobs[name] = _Job(namespace, names, dice.uniform(*_RUN_SECONDS))
            for pod in made:
                if pod["spec"]["schedulerName"] != "kube-extender":
                    missed.append(pod["metadata"]["name"])
                    self._delete(pod)
        return missed

    def stop_serving(self):
        for name in TEAMS:
            self._api.patch("Deployment", "serve", {"spec": {"replicas": 0}}, name)

    def tend(self):
        """It also plays the kubelet, which ends a pod that is being deleted."""
        now, living = time.monotonic(), defaultdict(list)
        for pod in self._api.list("Pod", labelSelector=GPUS):
            if "deletionTimestamp" in pod["metadata"]:
                self._delete(pod)
            else:
                living[pod["metadata"]["name"].rpartition("-")[0]].append(pod)
        for name, job in list(self._jobs.items()):
            waiting = [pod for pod in living[name] if not pod["spec"].get("nodeName")]
            if not waiting and not job.ends_at:
                job.ends_at = now + job.seconds
            is_over = job.ends_at and job.ends_at < now
            is_given_up = len(waiting) == len(job.pods) and self._dice.random() < 0.002
            if is_over or is_given_up or len(living[name]) < len(job.pods):
                self.finished += bool(is_over)
                self.withdrawn.update(pod["metadata"]["uid"] for pod in waiting if is_given_up)
                for pod in living[name]:
                    self._delete(pod)
                del self._jobs[name]

    def _pods(self, name, **options):
        dice, (size, gpus) = self._dice, self._dice.choice(_SHAPES)
        sort = dice.choices(("plugin", "claims", "share"), (5, 3, 2))[0]
        if sort == "share":
            return [share_pod(f"{name}-0", dice.choice((4000, 8000, 12000)), labels={GPUS: "0"}, **options)]
        if sort == "plugin":
            options |= build.annotations(gpu_models="H100")
        options["gpus"] = gpus if sort == "plugin" else 0
        pods = build.gang(name, size, **options) if size > 1 else [build.pod(f"{name}-0", **options)]
        for pod in pods:
            pod["metadata"]["labels"][GPUS] = str(gpus)
        return pods if sort == "plugin" else [dra.claiming(pod, template=f"gpus-{gpus}") for pod in pods]

    def _delete(self, pod):
        with contextlib.suppress(ApiError):  # it was a victim too
            self._api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
