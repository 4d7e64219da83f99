"""The fleets of `benchmarks.fleets`, and the packing score on the generated one."""

import pytest

from benchmarks.varied_fleets import DURATIONS, Mix, generate
from extender.simulate import generated
from extender.simulate.summary import describe
from tests.unit.simulate.support import report


def test_a_seed_always_gives_the_same_mix_and_another_seed_another():
    assert generate(0) == generate(0) != generate(1)


@pytest.mark.parametrize("seed", range(10))
def test_every_pod_fits_some_node_and_the_largest_takes_eight_gpus(seed):
    facts = describe(generate(seed).workload)
    assert (facts["pods_that_fit_no_node"], facts["largest_pod_gpus"]) == (0, 8)


@pytest.mark.parametrize("durations", DURATIONS)
def test_longer_running_times_leave_the_load_as_it_is(durations):
    workload = generated.generate(1000)
    visits = Mix(workload, durations).visits(load=90, seed=0)
    at_the_end = sum(visit.pod_type.gpu_milli for visit in visits if visit.arrives + visit.lifetime > 240)
    assert 100 * at_the_end / workload.gpu_milli == pytest.approx(90, abs=5)


def test_large_pods_wait_about_as_little_as_under_best_fit():
    policies = report("--churn", "--policies", "kube-extender,best-fit", "--seeds", 1)["policies"]
    ours, best_fit = (each["waits"]["8 GPUs"]["mean_minutes"] for each in policies.values())
    assert ours <= 1.25 * best_fit + 1
