"""Quantities, and what a pod takes from its node."""

import pytest

from extender.model.errors import InvalidInput
from extender.model.parsing.quantity import amount_of
from extender.model.pod.demand import pod_demand
from tests.harness.builders import GPU, container

SIDECAR = {"restartPolicy": "Always"}


def gpus(count):
    return container(gpus=count)


def only(**resources):
    return {"resources": resources}


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", "2", 2000),
        ("cpu", "0.1", 100),
        ("cpu", ".5", 500),
        ("cpu", "1500u", 2),
        ("cpu", "1n", 1),
        ("memory", "1.5Gi", 1610612736),
        ("memory", "129M", 129_000_000),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1k", 1000),
        ("memory", "1500m", 2),
        ("memory", "4503599627370495", 4503599627370495),
        (GPU, "+1", 1),
        (GPU, "0", 0),
    ],
)
def test_quantities_are_exact_and_round_up(resource, text, amount):
    assert amount_of(resource, text) == amount


@pytest.mark.parametrize("text", ["", "Gi", "1GB", "1K", "1 Gi", "-1", "1,5", "NaN", "\u0663"])
def test_a_bad_quantity_names_its_resource(text):
    with pytest.raises(InvalidInput, match=r"'memory'.*not a quantity"):
        amount_of("memory", text)


@pytest.mark.parametrize(
    ("inits", "apps", "expected"),
    [
        pytest.param([gpus(1)] * 3, [gpus(1)], 1, id="init containers run one at a time"),
        pytest.param([gpus(1) | SIDECAR], [gpus(1)], 2, id="a sidecar runs beside the app"),
        pytest.param([], [gpus(1), gpus(2)], 3, id="apps add up"),
        pytest.param([gpus(4)], [gpus(1)], 4, id="the largest init wins"),
        pytest.param([gpus(1) | SIDECAR, gpus(4)], [gpus(1)], 5, id="an init beside an earlier sidecar"),
        pytest.param([gpus(4), gpus(1) | SIDECAR], [gpus(1)], 4, id="an init before a later sidecar"),
        pytest.param([], [only(limits={GPU: "2"})], 2, id="a limit stands in"),
    ],
)
def test_gpus_are_counted_as_the_kubelet_does(inits, apps, expected):
    assert pod_demand({"initContainers": inits, "containers": apps}, {})[GPU] == expected


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [only(requests={"cpu": "1"}, limits={"cpu": "4"})]}, 1000),
        ({"containers": [only(requests={"cpu": "0"}, limits={"cpu": "4"})]}, 0),
        ({"containers": [container(cpu=1)], "overhead": {"cpu": "250m"}}, 1250),
        ({"initContainers": [container(cpu=3)], "containers": [{}], "overhead": {"cpu": "1"}}, 4000),
        ({"containers": [container(cpu=1)], **only(requests={"cpu": "3"})}, 3000),
        ({"containers": [{}], **only(requests={"cpu": "3"}), "overhead": {"cpu": "1"}}, 4000),
        ({"containers": [{}], **only(limits={"cpu": "3"})}, 3000),
        ({"containers": [container(cpu=1)], **only(limits={"cpu": "3"})}, 1000),
    ],
)
def test_overhead_pod_level_resources_and_limits(spec, millicores):
    assert pod_demand(spec, {})["cpu"] == millicores


def test_pod_level_resources_leave_container_gpus_alone():
    assert pod_demand({"containers": [gpus(2)], **only(requests={"cpu": "3"})}, {})[GPU] == 2


def test_gpus_that_dra_serves_are_not_charged_to_the_device_plugin():
    status = {"extendedResourceClaimStatus": {"requestMappings": [{"resourceName": GPU}]}}
    assert GPU not in pod_demand({"containers": [gpus(2)], "nodeName": "a"}, status)
    # The status outlives a bind that failed, and the next node may have a device plugin.
    assert pod_demand({"containers": [gpus(2)]}, status)[GPU] == 2
