"""How to start the built-in scheduler, and what it says about pods."""

from tests.harness.builders import BUILT_IN
from tests.harness.waiting import wait_until

SCHEDULING = ("--scheduler-name", BUILT_IN)
PRIORITIES = (30, 50, 80, 90, 100)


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


POD_GROUPS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "podgroups.scheduling.x-k8s.io"},
    "spec": {
        "group": "scheduling.x-k8s.io",
        "scope": "Namespaced",
        "names": {"plural": "podgroups", "kind": "PodGroup"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}
