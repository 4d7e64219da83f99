"""The chart's values and rights for shared GPUs."""

import pytest
import yaml

from tests.e2e.delivery.support import NO_JOBS, container_of, rights
from tests.harness.in_process.cli import scheduler_config_text
from tests.harness.process import Failed

NAME = "kube-extender"
ON = {"enabled": True}
LOCKING = {("patch", "nodes")}
EVICTING = {("create", "pods/eviction"), ("create", "events")}


def render(helm, shared, **values):
    return helm.render({"tls": {"source": "certManager"}, "sharedGpus": shared} | values, namespace="lab")


@pytest.mark.parametrize(
    ("shared", "flags", "granted"),
    [
        ({}, [], set()),
        (ON, ["--shared-gpus"], LOCKING),
        (ON | {"preemption": True}, ["--shared-gpus", "--preempt-shares"], LOCKING | EVICTING),
    ],
    ids=["off by default", "on", "with preemption"],
)
def test_the_flags_and_the_rights_follow_the_values(helm, shared, flags, granted):
    objects = render(helm, shared, policy=NO_JOBS)

    assert [each for each in container_of(objects["Deployment", NAME])["args"] if "share" in each] == flags
    assert rights(objects) & (LOCKING | EVICTING) == granted
    assert {("list", "podgroups"), ("watch", "podgroups")} <= rights(objects)


def test_the_scheduler_ignores_the_share_resources_as_the_command_prints_and_still_counts_cards(helm):
    config = yaml.safe_load(render(helm, ON)["ConfigMap", f"{NAME}-scheduler"]["data"]["config.yaml"])

    flags = (f"--url=https://{NAME}.lab.svc:8443", "--lease-namespace=lab", "--shared-gpus")
    assert config == yaml.safe_load(scheduler_config_text(*flags))
    ignored = config["profiles"][0]["pluginConfig"][1]["args"]["ignoredResources"]
    assert "nvidia.com/gpumem" in ignored
    assert "nvidia.com/gpu" not in ignored


@pytest.mark.parametrize(
    ("shared", "scheduler", "cause"),
    [
        ({"preemption": True}, {}, "needs sharedGpus.enabled"),
        (ON, {"ignorable": True}, "scheduler.ignorable"),
    ],
)
def test_values_that_cannot_work_together_are_refused(helm, shared, scheduler, cause):
    with pytest.raises(Failed, match=cause):
        render(helm, shared, scheduler=scheduler)
