"""Whatever strikes a burst, every pod is bound, no node is overcommitted and the cache is right."""

from contextlib import contextmanager

from tests.e2e.resilience import faults
from tests.e2e.resilience.burst import CappedTrainers, survive
from tests.harness.waiting import wait_until


@faults.every_fault(faults.api_server_restarted, faults.lease_moved_and_back_during_a_slow_list)
def test_advise_mode_survives(start_replicas, fault):
    survive(faults.scene_for(fault, start_replicas), CappedTrainers(), fault)


@faults.every_fault(faults.watch_cut)
def test_decide_mode_survives(start_replicas, fault):
    survive(faults.scene_for(fault, start_replicas, "--mode=decide"), CappedTrainers(), fault)


@faults.every_fault(faults.killed, faults.leader_frozen_past_its_lease)
def test_planning_ahead_survives_and_leaves_no_nomination(start_replicas, fault):
    replicas = faults.scene_for(fault, start_replicas, "--plan-ahead", "--behind-scheduler=default-scheduler")

    @contextmanager
    def among_nominations(_):
        wait_until(replicas.api.nominations, "a nomination")
        with fault(replicas):
            yield

    survive(replicas, CappedTrainers(size=250), among_nominations)

    wait_until(lambda: not replicas.api.nominations(), lambda: f"the end of {replicas.api.nominations()}")
