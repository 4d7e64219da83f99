"""Whatever strikes a burst, every pod is bound, no node is overcommitted and the cache is right."""

from tests.e2e.resilience import faults
from tests.e2e.resilience.burst import CappedTrainers, survive


@faults.every_fault(
    faults.killed,
    faults.api_server_restarted,
    faults.leader_frozen_past_its_lease,
    faults.lease_moved_and_back_during_a_slow_list,
)
def test_advise_mode_survives(start_replicas, fault):
    survive(faults.scene_for(fault, start_replicas), CappedTrainers(), fault)


@faults.every_fault(faults.watch_cut)
def test_decide_mode_survives(start_replicas, fault):
    survive(faults.scene_for(fault, start_replicas, "--mode=decide"), CappedTrainers(), fault)
