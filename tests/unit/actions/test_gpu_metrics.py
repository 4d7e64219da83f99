"""The metrics of the fleet and of the jobs that wait."""

from itertools import chain

import pytest

from extender.actions.jobs.fleet_metrics import MAX_MODELS, FleetMetrics
from extender.actions.jobs.wait_metrics import WaitMetrics
from extender.placement.steps import complete
from extender.placement.survey.gpu_map import Appetite, map_gpus
from tests.harness import dra_builders as dra
from tests.harness.builders import gang, gpu_node, gpu_nodes, node, pod
from tests.harness.in_process.jobs import HOUR, InProcessJobs, aged

STATES = "installed", "allocated", "free", "stranded", "held", "largest_fit"


def series(jobs, name):
    """By the value of its one label."""
    (family,) = (
        each for each in jobs.service.metrics.registry.collect() if each.name == f"kube_extender_{name}"
    )
    return {next(iter(each.labels.values())): each.value for each in family.samples}


def test_cards_are_counted_by_model_and_state():
    busy = pod("half", gpus=4, node="b"), pod("cpus", gpus=2, cpu=32, node="c")
    waiting = aged(HOUR, *gang("big", 2, nodeSelector={"for": "big"}))
    nodes = *gpu_nodes("ab", labels={"for": "big"}), gpu_node("c"), gpu_node("d", gpus=3)
    jobs = InProcessJobs(*nodes, *busy, *waiting).wait()

    complete(FleetMetrics(jobs.around).sample())

    assert [[*series(jobs, f"gpu_{state}").values()] for state in STATES] == [[27], [6], [3], [6], [12], [3]]


def test_models_are_bounded_and_go_with_their_nodes():
    nodes = [gpu_node(f"n{n}", labels={"nvidia.com/gpu.product": f"M{n}"}) for n in range(MAX_MODELS + 3)]
    jobs = InProcessJobs(*nodes)
    fleet = FleetMetrics(jobs.around)

    complete(fleet.sample())
    installed = series(jobs, "gpu_installed")
    assert (len(installed), installed["other"]) == (MAX_MODELS + 1, 24)

    for each in nodes[1:]:
        jobs.cluster.remove_node(each["metadata"]["name"])
    complete(fleet.sample())
    assert series(jobs, "gpu_installed") == {"M0": 8}


def test_waiting_gpus_and_the_longest_wait_are_by_size():
    waiting = *aged(HOUR, *gang("big", 2)), *aged(60, pod("one", gpus=1)), *aged(90, pod("two", gpus=1))
    jobs = InProcessJobs(gpu_node("a", gpus=0))
    jobs.cluster.pending.append(waits := WaitMetrics(jobs.around))
    jobs.add(*waiting)

    waits.sample()

    assert {size: n for size, n in series(jobs, "gpu_waiting").items() if n} == {"1": 2, "9-64": 16}
    assert {size: n for size, n in series(jobs, "gpu_longest_wait_seconds").items() if n} == {
        "1": 90,
        "9-64": HOUR,
    }


def test_a_replica_that_loses_the_lease_shows_no_cards(monkeypatch):
    jobs = InProcessJobs(gpu_node("a"))
    fleet = FleetMetrics(jobs.around)
    complete(fleet.sample())
    assert [*series(jobs, "gpu_installed").values()] == [8]

    monkeypatch.setattr(type(jobs.service.leadership), "active", False)
    complete(fleet.sample())

    assert not any(series(jobs, f"gpu_{state}") for state in STATES)


@pytest.mark.parametrize("order", [1, -1])
def test_a_model_has_one_name_whichever_spelling_comes_first(order):
    by_label = [gpu_node("a", card="H100")]
    by_driver = [node("b"), dra.device_class(), dra.nvidia_slice("b")]
    jobs = InProcessJobs(*chain(*[by_label, by_driver][::order]))
    fleet = FleetMetrics(jobs.around)

    assert [each.model for each in map_gpus(jobs.around.engine, Appetite())] == ["NVIDIA-H100-80GB-HBM3"]
    jobs.cluster.remove_node("a")
    complete(fleet.sample())
    assert series(jobs, "gpu_installed") == {"NVIDIA-H100-80GB-HBM3": 8}


def test_a_claim_that_is_too_large_for_every_node_waits_for_its_gpus():
    template = dra.claim_template("huge", dra.request(count=20))
    jobs = InProcessJobs(node("a"), dra.device_class(), dra.nvidia_slice("a"), template)
    jobs.cluster.pending.append(waits := WaitMetrics(jobs.around))
    jobs.add(dra.claiming(pod("p"), template="huge"))

    waits.sample()

    assert series(jobs, "gpu_waiting")["9-64"] == 20
