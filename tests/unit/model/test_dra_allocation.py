"""Corners of kube-scheduler's allocator, most of them found by `benchmarks.claim_agreement`."""

import pytest

from extender.model.dra.allocator import MAX_STEPS, allocate
from extender.model.dra.claims import read_resource_claim
from extender.model.dra.inventory import Inventory, View
from extender.model.dra.slices import read_slice
from tests.harness import dra_builders as dra
from tests.harness.builders import GPU, container, pod
from tests.harness.dra_builders import ALL, claim, first_available, request
from tests.unit.model.dra_support import fits, node_with, refusal_of

PARENT = f"{dra.NVIDIA}/parentUUID"
WATCHING = {"adminAccess": True}


def held(device, of=dra.NVIDIA, **options):
    return dra.allocated(claim(f"holds-{device}", request(of=of)), "a", device, **options)


def shared_cards(cards=1, **options):
    return dra.shareable(dra.nvidia_slice("a", cards, memory="40Gi"), **options)


def memory(amount, name="gpu", count=1, **fields):
    return request(name, count, capacity={"memory": amount}, **fields)


def partition(profile, count=1, name="mig", **fields):
    return request(
        name, count, f"device.attributes['{dra.NVIDIA}'].profile == '{profile}'", of=dra.MIG, **fields
    )


def allocation(raw_slice, raw_claim):
    """On an idle node, where every class takes any device."""
    inventory = Inventory([read_slice(raw_slice)])
    names = tuple(inventory.devices[0].attributes)
    return allocate(View(inventory, names), inventory.idle, (read_resource_claim(raw_claim).spec,))


# Admin access.


def test_admin_access_gets_a_device_that_another_claim_holds():
    assert fits(node_with(dra.nvidia_slice("a", 1), held("gpu-0")), claim("c", request(**WATCHING))) is True


def test_admin_access_keeps_a_device_from_the_same_pods_later_claims_but_not_from_earlier_ones():
    cluster = node_with(dra.nvidia_slice("a", 1))
    watching, using = claim("watching", request(**WATCHING)), claim("using")

    assert (fits(cluster, watching, using), fits(cluster, using, watching)) == (False, True)


def test_admin_access_needs_counters_and_capacity_that_are_left():
    partitioned = node_with(*dra.dynamic_mig_slices("a"), held("gpu-0-mig-4g40gb-5-0", dra.MIG))
    shared = node_with(shared_cards(), held("gpu-0", consumed={"memory": "30Gi"}))

    assert [fits(partitioned, claim("c", partition(p, **WATCHING))) for p in ("3g.40gb", "4g.40gb")] == [
        True,
        False,
    ]
    assert [fits(shared, claim("c", memory(n, **WATCHING))) for n in ("10Gi", "11Gi")] == [True, False]


def test_admin_access_leaves_its_devices_free_afterwards():
    use = allocation(dra.nvidia_slice("a", 2), claim("c", request("watch", **WATCHING), request("use"))).use

    assert [taken is not None for taken in use] == [False, True]


# All.


def test_all_in_any_entry_is_refused_while_a_pool_is_incomplete():
    cluster = node_with(dra.nvidia_slice("a", 2, slice_count=2))

    assert fits(cluster, claim("c", first_available("gpu", request("one"), request("two", 2)))) is True
    assert fits(cluster, claim("c", first_available("gpu", request("one"), request("all", ALL)))) is False


def test_all_in_a_later_entry_takes_that_entrys_devices():
    entries = first_available("gpu", request("many", 3), request("all", ALL))

    assert fits(node_with(dra.nvidia_slice("a", 2)), claim("c", entries)) is True
    assert fits(node_with(dra.nvidia_slice("a", 2), held("gpu-1")), claim("c", entries)) is False


def test_a_constraint_that_all_cannot_meet_may_end_the_attempt_before_the_next_entry():
    cluster, same_root = node_with(dra.nvidia_slice("a", 4, per_root=2)), [dra.matching(dra.PCIE_ROOT)]
    entries = first_available("gpu", request("all", ALL), request("one"))

    assert fits(cluster, claim("c", request("all", ALL), constraints=same_root)) is False
    assert fits(cluster, claim("c", entries, constraints=same_root)) is None


# Consumable capacity.


def test_a_capacity_must_be_named_just_as_the_device_names_it():
    cluster = node_with(shared_cards())

    assert fits(cluster, claim("c", memory("1Gi"))) is True
    assert fits(cluster, claim("c", request(capacity={f"{dra.NVIDIA}/memory": "1Gi"}))) is False


def test_two_requests_may_share_a_device_but_one_request_gets_different_ones():
    cluster = node_with(shared_cards())

    assert fits(cluster, claim("c", memory("20Gi", "one"), memory("20Gi", "two"))) is True
    assert fits(cluster, claim("c", memory("20Gi", count=2))) is False


def test_a_full_shared_device_is_passed_over_for_the_next_of_its_slice():
    cluster = node_with(shared_cards(2), held("gpu-0", consumed={"memory": "40Gi"}))

    assert fits(cluster, claim("c", memory("40Gi"))) is True


@pytest.mark.parametrize(("containers", "expected"), [(1, True), (2, None), (3, False)])
def test_plain_requests_that_fit_only_by_sharing_a_device_are_not_evaluated(containers, expected):
    cluster = node_with(shared_cards(shares=2), classes=[dra.device_class(extendedResourceName=GPU)])
    asking = pod("asking", containers=[container(f"main-{n}", gpus=1) for n in range(containers)])

    assert fits(cluster, built=asking) is expected


# What kube-scheduler 1.34 gets wrong, so that the comparison with it leaves it out.


def test_a_partition_that_is_refused_uses_up_no_counters():
    first, second = dra.dynamic_mig_slices("a", 2)
    pair = claim("c", partition("3g.40gb", 2), constraints=[dra.matching(PARENT)])

    assert fits(node_with(first, second, held("gpu-0-mig-3g40gb-9-0", dra.MIG)), pair) is True
    assert fits(
        node_with(dra.tainted(first, "gpu-0-mig-1g10gb-19-0"), second), claim("c", partition("1g.10gb", 13))
    )


def test_distinct_values_differ_between_any_two_devices():
    cluster, apart = node_with(dra.nvidia_slice("a", 4, per_root=2)), [dra.distinct(dra.PCIE_ROOT)]

    assert [fits(cluster, claim("c", request("gpu", n), constraints=apart)) for n in (2, 3)] == [True, False]


# Large searches.


def test_like_devices_are_not_tried_in_every_combination():
    found = allocation(dra.nvidia_slice("a", 31), claim("c", request("one", 16), request("two", 16)))

    assert (found.use, found.unknown) == (None, None)


def test_a_search_with_too_many_combinations_is_cut_short_and_other_claims_are_still_evaluated():
    pairs = dra.nvidia_slice("a", 40, per_root=2)
    one_more_than_the_roots = claim("c", request("gpu", 21), constraints=[dra.distinct(dra.PCIE_ROOT)])
    cluster = node_with(pairs)

    assert allocation(pairs, one_more_than_the_roots).steps == MAX_STEPS + 1
    assert "too many ways" in refusal_of(cluster, one_more_than_the_roots).reason
    assert fits(cluster, claim("ordinary", request("gpu", 21))) is True


@pytest.mark.parametrize(("count", "expected"), [(32, True), (33, False), (2**62, False)])
def test_a_claim_gets_at_most_32_devices(count, expected):
    assert fits(node_with(dra.nvidia_slice("a", 40)), claim("c", request("gpu", count))) is expected


@pytest.mark.parametrize(("claims", "expected"), [(8, True), (9, None)])
def test_a_pod_with_hundreds_of_requests_does_not_overflow_the_stack(claims, expected):
    requests = [memory("1Mi", f"r{n}") for n in range(32)]

    assert fits(node_with(shared_cards()), *(claim(f"c{n}", *requests) for n in range(claims))) is expected
