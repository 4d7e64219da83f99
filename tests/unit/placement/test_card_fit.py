"""Which pods fit a node's shared cards, and which cards they get."""

import json

import pytest

from tests.harness.builders import annotations, gpu_node, pod, terminating
from tests.harness.dra_builders import device_class
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.share_builders import card, share, share_pod, shared_node, tenant


def nvidia(**values):
    return {"annotations": {f"nvidia.com/{key.replace('_', '-')}": value for key, value in values.items()}}


@pytest.mark.parametrize(
    ("fields", "used", "ask", "outcome"),
    [
        pytest.param({}, (16000, 0), {"mib": 384}, "fits", id="the last of the memory"),
        pytest.param({}, (16000, 0), {"mib": 385}, "full", id="one MiB more"),
        pytest.param({}, None, {"mib": 16385}, "never", id="more than the card has"),
        pytest.param({}, (8193, 0), {"percent": 50}, "full", id="a percentage"),
        pytest.param({}, (1, 0), {}, "full", id="no memory key means all of it"),
        pytest.param({}, (1, 70), {"mib": 1, "cores": 30}, "fits", id="the last of the cores"),
        pytest.param({}, (1, 70), {"mib": 1, "cores": 31}, "full", id="one core more"),
        pytest.param({}, (1, 0), {"mib": 1, "cores": 100}, "full", id="all cores need an empty card"),
        pytest.param({"devcore": 200}, (1, 0), {"mib": 1, "cores": 100}, "fits", id="unless they are scaled"),
        pytest.param({}, (1, 100), {"mib": 1}, "full", id="no cores asked and none left"),
        pytest.param({"count": 1}, (1, 0), {"mib": 1}, "full", id="the container limit"),
        pytest.param({"health": False}, None, {"mib": 1}, "never", id="unhealthy"),
        pytest.param({"mode": "mig"}, None, {"mib": 1}, "never", id="MIG"),
        pytest.param({}, None, {"mib": 1, "gpus": 2}, "never", id="cards must be distinct"),
    ],
)
def test_a_card_fits_by_the_plugins_rules(fields, used, ask, outcome):
    # The second card serves nobody, and keeps the node's own count out of the way.
    placer = InProcessEngine(shared_node("a", [card("a-0", **fields), card("a-1", health=False)]))
    placer.add(*([tenant("old", "a-0", *used)] if used else []))
    assert placer.outcome(share_pod("p", **ask)) == outcome


def test_memory_that_is_free_on_two_cards_does_not_add_up():
    placer = InProcessEngine(shared_node("a", 2), tenant("x", "a-0", 10000), tenant("y", "a-1", 10000))
    assert placer.outcome(share_pod("p", 8000)) == "full"


def test_a_terminating_pod_keeps_its_share_and_a_finished_one_frees_it():
    old = tenant("old", "a-0", 10000)
    placer = InProcessEngine(shared_node("a"), terminating(old))
    assert placer.outcome(share_pod("p", 10000)) == "full"
    placer.add(old | {"status": {"phase": "Succeeded"}})
    assert placer.outcome(share_pod("p", 10000)) == "fits"


def test_cards_that_another_scheduler_has_promised_count_before_the_bind():
    promised = tenant("promised", "a-0", 10000)
    del promised["spec"]["nodeName"]
    assert InProcessEngine(shared_node("a"), promised).outcome(share_pod("p", 10000)) == "full"


def test_a_cordoned_card_and_a_node_with_nothing_allocatable_get_no_pod():
    dead = shared_node("b")
    dead["status"]["allocatable"]["nvidia.com/gpu"] = "0"
    placer = InProcessEngine(shared_node("a", 3, annotations={"hami.io/device-cordon": "a-0, a-2"}), dead)
    assert placer.cards(share_pod("p", 1)) == ["a-1"]
    assert placer.outcome(share_pod("p", 1), "b") == "never"


def test_a_registration_left_on_a_node_that_dra_now_serves_is_ignored():
    moved = shared_node("a", [card("a-0", health=False)])
    del moved["status"]["allocatable"]["nvidia.com/gpu"]
    placer = InProcessEngine(moved, device_class(extendedResourceName="nvidia.com/gpu"))

    assert placer.outcome(pod("whole", gpus=1)) == "fits"
    assert not placer.engine.needs_cards(placer.read(pod("whole", gpus=1)), "a")
    assert "does not share" in placer.refusal(share_pod("p", 1)).reason


@pytest.mark.parametrize(
    ("options", "usable"),
    [
        (nvidia(use_gputype="a10"), {"a10", "a100"}),
        (nvidia(use_gputype="T4, A100"), {"t4", "a100"}),
        (nvidia(use_gputype="A10", nouse_gputype="a100"), {"a10"}),
        (nvidia(use_gputype=" ", use_gpuuuid=""), {"t4", "a10", "a100"}),
        (nvidia(use_gpuuuid="a10,T4"), {"a10"}),
        (nvidia(nouse_gpuuuid="a10"), {"t4", "a100"}),
        (nvidia(vgpu_mode="mps"), {"t4"}),
        (annotations(gpu_models="A10"), {"a10"}),
        (annotations(min_gpu_memory="20Gi"), {"a10", "a100"}),
    ],
)
def test_selectors_narrow_the_cards(options, usable):
    cards = [
        card("t4", mode="mps"),
        card("a10", type="NVIDIA A10", devmem=24576),
        card("a100", type="NVIDIA A100-SXM4-80GB", devmem=81920),
    ]
    placer = InProcessEngine(shared_node("a", cards))
    assert set(placer.cards(share_pod("p", 1, gpus=len(usable), **options))) == usable
    assert placer.outcome(share_pod("p", 1, gpus=len(usable) + 1, **options)) == "never"


@pytest.mark.parametrize(
    ("inits", "apps", "outcome"),
    [
        pytest.param([], [8000, 8000], "fits", id="apps share a card"),
        pytest.param([], [9000, 8000], "never", id="apps add up"),
        pytest.param([share(mib=16000), share(mib=16000)], [16000], "fits", id="init containers take turns"),
        pytest.param([share(mib=9000, restartPolicy="Always")], [8000], "never", id="a sidecar stays"),
        pytest.param(
            [share(mib=9000, restartPolicy="Always"), share(mib=8000)], [1], "never", id="beside later inits"
        ),
    ],
)
def test_containers_that_run_together_add_up(inits, apps, outcome):
    wanting = pod("p", initContainers=inits, containers=[share(mib=mib) for mib in apps])
    assert InProcessEngine(shared_node("a")).outcome(wanting) == outcome


def test_a_first_container_gives_way_if_the_second_needs_its_card():
    placer = InProcessEngine(shared_node("a", 2), tenant("x", "a-0", 6384), tenant("y", "a-1", 4384))
    wanting = pod("p", containers=[share(mib=6000), share(mib=6000), share(mib=10000)])

    assert placer.outcome(wanting) == "fits"
    assert placer.device_list(wanting) == "a-1,NVIDIA,6000,0:;a-1,NVIDIA,6000,0:;a-0,NVIDIA,10000,0:;"


def test_numa_binding_keeps_a_containers_cards_on_one_numa_node():
    cards = [card(f"a-{i}", index=i, numa=i // 2) for i in range(4)]
    placer = InProcessEngine(shared_node("a", cards), tenant("x", "a-0", 16000))
    bound = share_pod("p", 8000, gpus=2, **nvidia(numa_bind="true"))

    assert placer.cards(bound) == ["a-2", "a-3"]
    placer.add(tenant("y", "a-2", 16000))
    assert (placer.outcome(bound), placer.outcome(share_pod("p", 8000, gpus=2))) == ("full", "fits")


@pytest.mark.parametrize(("count", "linked"), [(4, (1, 3)), (3, (0, 1)), (16, (2, 3, 5, 7, 11, 13))])
def test_several_cards_are_the_best_linked_and_a_lone_card_is_not_one_of_them(count, linked):
    def links(one):
        return {f"a-{i}": 220 if {one, i} <= set(linked) else 20 for i in range(count) if i != one}

    scores = json.dumps([{"uuid": f"a-{i}", "score": links(i)} for i in range(count)])
    placer = InProcessEngine(shared_node("a", count, annotations={"hami.io/node-nvidia-score": scores}))
    best = {f"a-{i}" for i in linked}

    assert set(placer.cards(pod("p", gpus=len(linked)))) == best
    assert best.isdisjoint(placer.cards(pod("p", gpus=1)))


def test_pack_joins_a_used_card_and_spread_takes_an_idle_one():
    placer = InProcessEngine(shared_node("a", 2), tenant("x", "a-1", 4000))
    assert placer.cards(share_pod("p", 4000)) == ["a-1"]
    assert placer.cards(share_pod("p", 4000, **annotations(gpu_policy="spread"))) == ["a-0"]


@pytest.mark.parametrize(
    ("container", "node", "reason"),
    [
        (share(gpus=0, mib=100), "a", "without nvidia.com/gpu"),
        (share(gpus=0, cores=10), "plain", "without nvidia.com/gpu"),
        (share(mib="4Gi"), "a", "MiB with no unit"),
        (share(mib=100, securityContext={"privileged": True}), "a", "privileged"),
        (share(mib=100), "plain", "does not share"),
    ],
)
def test_a_request_that_the_plugin_would_mishandle_is_refused_for_good(container, node, reason):
    refusal = InProcessEngine(shared_node("a"), gpu_node("plain")).refusal(
        pod("p", containers=[container]), node
    )
    assert reason in refusal.reason
    assert not refusal.resolvable


def test_a_privileged_pod_may_still_have_whole_cards_on_an_ordinary_node():
    wanting = pod("p", containers=[share(securityContext={"privileged": True})])
    assert InProcessEngine(shared_node("a"), gpu_node("plain")).best(wanting) == {"plain"}
