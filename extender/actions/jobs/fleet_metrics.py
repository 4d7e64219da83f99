"""The metrics by GPU model, from the same survey as `top`."""

from collections import Counter, defaultdict

from extender.actions.jobs.surroundings import Surroundings
from extender.placement.steps import Steps
from extender.placement.survey.gpu_map import Appetite, Model, survey_gpus

# Names come from node labels, so both their number and their length need a bound.
MAX_MODELS = 32
_MAX_NAME_LENGTH = 63


class FleetMetrics:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._labels: set[str] = set()

    def sample(self) -> Steps[None]:
        """A standby shows nothing, so that sums are right."""
        around, gauges = self._around, self._around.metrics.fleet_gpus
        models = (yield from survey_gpus(around.engine, Appetite())) if around.is_ready else []
        values = _by_label(models if around.is_ready else [])
        for label in self._labels - values.keys():
            for gauge in gauges.values():
                gauge.remove(label)
        self._labels = set(values)
        for label, counts in values.items():
            for state, gauge in gauges.items():
                gauge.labels(label).set(counts[state])


def _by_label(models: list[Model]) -> dict[str, Counter[str]]:
    """The models come largest first, so the rarest are the ones that share `other`."""
    values = defaultdict[str, Counter[str]](Counter)
    for each in models:
        # As in a node's label, so that a series outlasts a move from the device plugin to DRA.
        name = (each.model or "unlabelled").replace(" ", "-")[:_MAX_NAME_LENGTH]
        counts = values[name if name in values or len(values) < MAX_MODELS else "other"]
        counts.update(
            installed=each.gpus, allocated=each.used, free=each.free, stranded=each.stranded, held=each.held
        )
        counts["largest_fit"] = max(counts["largest_fit"], each.largest_fit.free if each.largest_fit else 0)
    return values
