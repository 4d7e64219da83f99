"""What an alert can see of a rebalancer that has not moved anything yet."""

from extender.actions.leadership import Alone
from extender.cli.installed import Settings
from extender.kube.cache import FixedCache
from extender.model.policy import Policy
from extender.rebalance.execution.mover import Pace
from extender.rebalance.rounds import Rounds, RoundSettings
from extender.telemetry.metrics import Metrics


def test_each_result_of_each_plugin_starts_at_zero_so_that_a_first_failure_is_an_increase():
    metrics = Metrics()
    settings = RoundSettings(None, Settings(Policy()).engine(), None, Pace(1, 1, 1, 1), True, False)

    Rounds(settings, None, None, FixedCache(), Alone(), metrics)

    def moves(plugin, outcome):
        labels = {"plugin": plugin, "outcome": outcome}
        return metrics.registry.get_sample_value("kube_extender_rebalance_moves_total", labels)

    for plugin in ("DefragmentGPUs", "PodLifeTime", "RemovePodsViolatingNodeTaints"):
        for outcome in ("moved", "skipped", "failed", "unready", "unhelpful"):
            assert moves(plugin, outcome) == 0
    assert moves("DefaultEvictor", "failed") is None
