"""Pods for the built-in scheduler, and what it says about them."""

from tests.harness import builders as build
from tests.harness.waiting import wait_until

NAME = "built-in"
SCHEDULING = ("--scheduler-name", NAME)
PRIORITIES = (30, 50, 80, 90, 100)


def ours(name, priority=None, **options):
    ranked = {"priorityClassName": f"priority-{priority}"} if priority else {}
    return build.pod(name, schedulerName=NAME, **ranked, **options)


def member(group, index, size, **options):
    """Of a pod group as Kueue marks it."""
    return ours(
        f"{group}-{index}",
        labels={"kueue.x-k8s.io/pod-group-name": group},
        annotations={"kueue.x-k8s.io/pod-group-total-count": str(size)},
        **options,
    )


def condition(api, name, kind="PodScheduled"):
    conditions = api.get("Pod", name)["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


def wait_event(api, name, reason):
    selector = f"involvedObject.name={name},reason={reason}"
    return wait_until(lambda: api.list("Event", fieldSelector=selector), f"a {reason} Event on {name}")[0]


def wait_metric(extender, name, value, **labels):
    wait_until(
        lambda: extender.metric(name, **labels) == value,
        lambda: f"{name}{labels} to be {value}, not {extender.metric(name, **labels)}",
    )


def bound(api):
    return {name: node for name, node in api.placements().items() if node}
