"""What counts as a team's GPUs."""

import random

import pytest

from tests.harness.builders import GPU, gpu_node, namespace, node, pod, terminating
from tests.harness.dra_builders import (
    CHANNEL,
    allocated,
    channel_slice,
    claim,
    claim_template,
    claiming,
    device_class,
    first_available,
    nvidia_slice,
    request,
    shareable,
)
from tests.harness.dra_clusters import claimant, definitions, dra_nodes, holding
from tests.harness.dra_slices import MIG, dynamic_mig_slices
from tests.harness.share_builders import share, share_pod, shared_node, tenant
from tests.harness.team_builders import team
from tests.unit.teams.support import h100, reload, sharing, used


def capped(cap, *objects, **options):
    return sharing([team("default", cap=cap, models=())], *objects, **options)


def total(rig):
    return used(rig).get(("default", "all"), 0)


def cut_node(product, memory, listed, resource=GPU, **labels):
    stated = {
        f"{resource}.{key}": str(value)
        for key, value in {"product": product, "memory": memory, **labels}.items()
    }
    return node("a", labels=stated, resources={resource: listed})


def asking(name, resource, count, **options):
    return pod(
        name, containers=[{"name": "main", "resources": {"limits": {resource: str(count)}}}], **options
    )


@pytest.mark.parametrize(
    ("host", "resource", "count", "gpus"),
    [
        (cut_node("NVIDIA-L4-SHARED", 23034, 8, replicas=4), GPU, 1, 0.25),
        (cut_node("NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", 9728, 14), GPU, 7, 1),
        (cut_node("NVIDIA-A100-SXM4-80GB-MIG-4g.40gb", 40192, 2), GPU, 1, 0.57),
        (cut_node("A100-MIG-3g.20gb-SHARED", 19968, 4, replicas=2), GPU, 1, 0.21),
        (cut_node("NVIDIA-H100", 20096, 6, "nvidia.com/mig-2g.20gb"), "nvidia.com/mig-2g.20gb", 2, 0.57),
        (cut_node("NVIDIA-A10-6Q", 6144, 2), GPU, 1, 0.25),
        (node("a", resources={"amd.com/gpu": 8}), "amd.com/gpu", 3, 3),
    ],
)
def test_a_slice_or_a_replica_counts_as_its_part_of_a_card(host, resource, count, gpus):
    assert total(capped(None, host, asking("p", resource, count, node="a"))) == gpus
    assert capped(gpus + 0.01, host).filter(asking("p", resource, count)).passed == ["a"]
    assert capped(gpus - 0.01, host).filter(asking("p", resource, count)).passed == []


@pytest.mark.parametrize(
    ("wanting", "gpus"),
    [
        (share_pod("p", 4096), 0.25),
        (share_pod("p", 4096, cores=50), 0.5),
        (share_pod("p", percent=25, gpus=3), 0.75),  # a share of each of several cards
        (share_pod("p", gpus=2), 2),
        (pod("p", containers=[share("x", gpus=2, mib=1024), share("y", mib=16384)]), 1.125),
    ],
)
def test_a_share_counts_on_every_card_that_it_has_a_part_of(wanting, gpus):
    host = shared_node("a", 4)
    assert capped(gpus - 0.01, host, shared_gpus=True).filter(wanting).passed == []

    rig = capped(gpus, host, shared_gpus=True)
    placed = rig.service.engine.placed_on(rig.service.read_pod(wanting), "a")
    assert rig.filter(wanting).passed == ["a"]
    rig.cluster.hold(placed, "a")
    assert total(rig) == round(gpus, 2)


def test_running_shares_add_up():
    tenants = tenant("x", "a-0", 4096), tenant("y", "a-0", 1024, cores=50)
    assert total(capped(None, shared_node("a"), *tenants, shared_gpus=True)) == 0.75


def test_a_claim_counts_once_however_many_pods_use_it():
    users = [claiming(pod(name, node="a"), claim="shared") for name in "pq"]
    shared = allocated(claim("shared", request(count=2)), "a", "gpu-0", "gpu-1", reserved_for=users)
    rig = capped(2, *definitions(), *dra_nodes("a"), *users, shared)

    assert total(rig) == 2
    assert rig.filter(claiming(pod("third"), claim="shared")).passed == ["a"]
    assert rig.filter(claimant("other")).passed == []


def test_pods_that_will_share_a_claim_are_charged_for_it_once():
    users = [claiming(pod(name), claim="shared") for name in "pq"]
    rig = capped(2, *definitions(), *dra_nodes("a"), claim("shared", request(count=2)), *users)

    assert [rig.offered(name) for name in "pq"] == [["a"], ["a"]]
    assert rig.filter(claimant("other")).passed == []
    assert [rig.bind(name, "a") for name in "pq"] == ["", ""]
    assert total(rig) == 2


@pytest.mark.parametrize(("cap", "is_bound"), [(3, True), (2, False)])
def test_bind_counts_the_claim_that_kube_scheduler_has_just_allocated(cap, is_bound):
    running, its_claim = holding("new", "a", [1, 2])
    del running["spec"]["nodeName"]
    rig = capped(cap, *definitions(), *dra_nodes("a"), *holding("old", "a", [0]), running, its_claim)
    assert (rig.bind("new", "a") == "") == is_bound


@pytest.mark.parametrize(
    ("slices", "wish", "gpus"),
    [
        ([shareable(nvidia_slice("a", 1, memory="80Gi"))], request(capacity={"memory": "20Gi"}), 0.25),
        (dynamic_mig_slices("a", profiles=["3g.40gb"]), request(of=MIG), 0.5),
        ([nvidia_slice("a", 4)], request(count="All"), 4),
        ([nvidia_slice("a", 4)], first_available("gpu", request("x", 8), request("y", 3)), 3),
    ],
)
def test_a_claim_counts_as_what_it_gets(slices, wish, gpus):
    objects = *definitions(), node("a"), *slices, claim_template("wish", wish)
    wanting = claiming(pod("p"), template="wish")
    assert capped(gpus - 0.02, *objects).filter(wanting).passed == []

    rig = capped(gpus + 0.01, *objects, wanting)
    assert (rig.offered("p"), rig.bind("p", "a"), total(rig)) == (["a"], "", gpus)


@pytest.mark.parametrize("resource", [GPU, "deviceclass.resource.kubernetes.io/gpu.nvidia.com"])
def test_a_plain_request_that_dra_serves_counts(resource):
    objects = *definitions(), device_class(extendedResourceName=GPU), *dra_nodes("a")
    rig = capped(3, *objects, asking("old", resource, 2, node="a"))

    assert total(rig) == 2
    assert [rig.filter(asking("new", resource, n)).passed for n in (2, 1)] == [[], ["a"]]


def test_a_request_counts_where_dra_serves_it_with_devices_that_we_cannot_see():
    rig = capped(3, node("a"), pod("old", gpus=2, node="a"), gpu={"draResources": [GPU]})
    assert [rig.filter(pod("new", gpus=n)).passed for n in (2, 1)] == [[], ["a"]]


def test_a_claim_that_is_not_for_a_gpu_is_free_and_one_that_we_cannot_read_is_not():
    channel = claim_template("channel", request("channel", of=CHANNEL))
    odd = claim_template("odd", request(allocationMode="Most"))
    rig = capped(0, *definitions(), *dra_nodes("a"), channel_slice("a"), channel, odd)

    assert rig.filter(claiming(pod("p"), template="channel")).passed == ["a"]
    assert rig.filter(claiming(pod("q"), template="odd")).passed == []


def test_a_namespace_that_is_named_or_selected_changes_team_with_the_policy_and_its_labels():
    rest, red = (
        {"name": "rest", "namespaceSelector": {}},
        {"name": "red", "namespaceSelector": {"matchLabels": {"c": "red"}}},
    )
    pods = [pod(name, gpus=gpus, node="a", namespace=name) for name, gpus in (("x", 1), ("y", 2), ("z", 4))]
    rig = sharing(
        [rest, red, team("x")],
        *h100("a"),
        namespace("x", c="red"),
        namespace("y", c="red"),
        namespace("z"),
        *pods,
    )
    assert used(rig) == {("x", "H100"): 1, ("red", "all"): 2, ("rest", "all"): 4}

    rig.add(namespace("z", c="red"))
    assert used(rig) == {("x", "H100"): 1, ("red", "all"): 6}

    reload(rig, red)
    assert used(rig) == {("red", "all"): 7}


@pytest.mark.parametrize("seed", range(10))
def test_after_any_history_the_count_equals_a_fresh_one(seed):
    dice, listed = random.Random(seed), [team("x"), team("y", models=["T4", "A10"])]
    rig = sharing(listed)
    for step in range(150):
        name, host, action = f"p{dice.randrange(20)}", dice.choice("abc"), dice.random()
        running = pod(name, gpus=dice.randint(0, 4), node=host, namespace=dice.choice("xyz"))
        if action < 0.15:
            rig.add(gpu_node(host, card=dice.choice(["H100", "T4", "A100"])))
        elif action < 0.2 and rig.api.objects.pop(("Node", host), None):
            rig.cluster.remove_node(host)
        elif ("Pod", name) not in rig.api.objects:
            rig.add(running)
        elif action < 0.5:
            rig.add(terminating(rig.api.objects["Pod", name]))
        elif action < 0.7:
            with rig.cluster.what_if(without=[name]):
                used(rig)
        else:
            rig.end(name)
        if step % 10 == 0:
            assert used(rig) == used(sharing(listed, *rig.api.objects.values()))
    assert used(rig)
