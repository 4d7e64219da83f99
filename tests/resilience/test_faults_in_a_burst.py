"""Whatever strikes a burst, every pod is bound, no node is overcommitted and the cache is right."""

import pytest

from tests.resilience import faults
from tests.resilience.burst import CappedTrainers, survive


@pytest.mark.parametrize(
    "fault",
    [
        faults.killed,
        faults.api_server_restarted,
        faults.watch_cut,
        faults.watch_silenced,
        faults.watch_expired,
        faults.certificates_rotated,
    ],
)
def test_one_replica_survives(new_scene, fault):
    survive(new_scene("--watch-timeout=2"), CappedTrainers(), fault)


@pytest.mark.parametrize(
    "fault", [faults.leader_frozen_past_its_lease, faults.lease_moved_and_back_during_a_slow_list]
)
def test_two_replicas_survive(new_scene, fault):
    survive(new_scene(lease_seconds=3), CappedTrainers(), fault)


@pytest.mark.parametrize(
    ("fault", "lease_seconds"),
    [(faults.killed, None), (faults.watch_cut, None), (faults.leader_frozen_past_its_lease, 3)],
)
def test_decide_mode_survives(new_scene, fault, lease_seconds):
    """One fault of each kind: what is in memory is lost, is behind, or is another replica's."""
    survive(new_scene("--mode=decide", lease_seconds=lease_seconds), CappedTrainers(), fault)
