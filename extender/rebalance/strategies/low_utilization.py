"""LowNodeUtilization: moves pods from nodes over the targets to nodes under the thresholds."""

import math
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from extender.cluster.arrays import Mask
from extender.kube.usage import METRIC_RESOURCE
from extender.model.parsing.fields import CountOrZero, Percent
from extender.model.parsing.validation import Settings
from extender.rebalance.planning.turn import Goal, Turn
from extender.rebalance.state.residents import Resident
from extender.rebalance.strategies.base import Welcome
from extender.rebalance.strategies.loads import Levels, Loads, MeasuredLoads
from extender.rebalance.strategies.utilization import ByUtilization

Source = Literal["KubernetesMetrics", "Prometheus"]


class _Query(Settings):
    query: str = Field(min_length=1)


class MetricsUtilization(Settings):
    source: Source | Literal[""] = ""
    metrics_server: bool = False
    prometheus: _Query | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.source) == self.metrics_server:
            raise ValueError("give one of source and metricsServer")
        if bool(self.prometheus) != (self.source == "Prometheus"):
            raise ValueError("prometheus.query goes with source: Prometheus, and with no other")
        return self

    @property
    def query(self) -> str:
        """Empty for metrics-server."""
        return self.prometheus.query if self.prometheus else ""


class _EvictionLimits(Settings):
    node: CountOrZero | None = None


class LowNodeUtilization(ByUtilization):
    target_thresholds: dict[str, Percent]
    use_deviation_thresholds: bool = False
    eviction_limits: _EvictionLimits = _EvictionLimits()
    metrics_utilization: MetricsUtilization | None = None

    @model_validator(mode="after")
    def _thresholds_agree(self) -> Self:
        if self.thresholds.keys() != self.target_thresholds.keys():
            raise ValueError("thresholds and targetThresholds must name the same resources")
        for resource, level in self.thresholds.items():
            if level > self.target_thresholds[resource] and not self.use_deviation_thresholds:
                raise ValueError(f"thresholds.{resource} is above targetThresholds.{resource}")
        if self._asks_prometheus and self.thresholds.keys() != {METRIC_RESOURCE}:
            raise ValueError(f"with Prometheus, the thresholds must name {METRIC_RESOURCE} alone")
        return self

    @property
    def _asks_prometheus(self) -> bool:
        return bool(self.metrics_utilization and self.metrics_utilization.prometheus)

    def welcome(self, turn: Turn) -> Welcome | None:
        loads = self._loads(turn)
        return partial(_unharmed_by, loads, self._levels(loads)[1]) if loads else None

    def run(self, turn: Turn) -> None:
        if not (loads := self._loads(turn)):
            return
        low, high = self._levels(loads)
        under = loads.within(low) & ~loads.cordoned
        over = loads.known & ~loads.within(high) & ~under
        if (reason := self.idle_reason(under, loads.known)) or not over.any():
            turn.note(reason or "no node is over the targets")
            return
        for slot in reversed(loads.in_order(over, high)):
            self._relieve(turn, loads, slot, under, high)

    def _relieve(self, turn: Turn, loads: Loads, slot: int, under: Mask, high: Levels) -> None:
        limit = self.eviction_limits.node
        if limit is None and self._asks_prometheus:
            limit = 1
        left = math.inf if limit is None else limit
        beyond = loads.beyond(high, slot)
        for resident in self.candidates(turn, slot):
            if not beyond:
                return
            if not left:
                turn.note(f"evictionLimits.node allows no more than {limit} from a node")
                return
            eased = next((resource for resource in beyond if loads.size_of(resident, resource)), None)
            if eased is None or turn.has_given_up_on(resident):
                continue
            reason = f"{eased} is at {beyond[eased]:.0f}%, over the target of {high[eased]:.0f}%"
            has_room = under & loads.within(high, adding=resident)
            # Replicas request the same, but may use different amounts.
            widest = under if self.metrics_utilization else has_room
            if turn.move(resident, Goal(reason, has_room, widest=widest)):
                beyond, left = loads.beyond(high, slot), left - 1

    def _loads(self, turn: Turn) -> Loads | None:
        if not self.metrics_utilization:
            return Loads(turn.draft)
        usage = turn.draft.survey.usage.get(self.metrics_utilization.query, "it needs a live cluster")
        if isinstance(usage, str):
            turn.note(f"real usage is not known: {usage}")
            return None
        loads = MeasuredLoads(turn.draft, usage)
        if unmeasured := np.count_nonzero(turn.draft.in_scope & ~loads.known):
            turn.note(f"{unmeasured} node(s) have no usage sample and are left out")
        return loads

    def _levels(self, loads: Loads) -> tuple[Levels, Levels]:
        if not self.use_deviation_thresholds:
            return self.thresholds, self.target_thresholds
        means = {resource: loads.mean(resource) for resource in self.thresholds}
        return (
            {resource: max(mean - self.thresholds[resource], 0) for resource, mean in means.items()},
            {resource: min(mean + self.target_thresholds[resource], 100) for resource, mean in means.items()},
        )


def _unharmed_by(loads: Loads, high: Levels, resident: Resident) -> Mask:
    """The nodes that the pod would not push over a target. Only the resources that it uses count."""
    taken = {resource: level for resource, level in high.items() if loads.size_of(resident, resource)}
    return loads.within(taken, adding=resident) | ~loads.known
