"""A `descheduler/v1alpha2` DeschedulerPolicy, with each plugin's arguments checked."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from extender.model.errors import InvalidInput, excerpt, located
from extender.model.parsing.documents import Json, read_documents
from extender.model.parsing.objects import Part, field_of
from extender.model.parsing.validation import validated
from extender.model.parsing.wrappers import Sought, find_one
from extender.model.policy import MAX_POLICY_MIB
from extender.rebalance.policy.arguments import PluginArgs, stray_namespaces
from extender.rebalance.policy.file_format import KIND, VERSION, Document, ProfileEntry, unknown_keys
from extender.rebalance.policy.protections import DefaultEvictor
from extender.rebalance.strategies import health, violations
from extender.rebalance.strategies.base import Strategy
from extender.rebalance.strategies.defragment import DefragmentGPUs
from extender.rebalance.strategies.duplicates import RemoveDuplicates
from extender.rebalance.strategies.high_utilization import HighNodeUtilization
from extender.rebalance.strategies.low_utilization import LowNodeUtilization
from extender.rebalance.strategies.topology_spread import RemovePodsViolatingTopologySpreadConstraint

_KNOWN: tuple[type[PluginArgs], ...] = (
    DefaultEvictor,
    DefragmentGPUs,
    HighNodeUtilization,
    LowNodeUtilization,
    RemoveDuplicates,
    RemovePodsViolatingTopologySpreadConstraint,
    health.PodLifeTime,
    health.RemoveFailedPods,
    health.RemovePodsHavingTooManyRestarts,
    violations.RemovePodsViolatingInterPodAntiAffinity,
    violations.RemovePodsViolatingNodeAffinity,
    violations.RemovePodsViolatingNodeTaints,
)
PLUGINS = {plugin.__name__: plugin for plugin in _KNOWN}
_MAX_PROBLEMS_SHOWN = 20


class Enabled(NamedTuple):
    strategy: Strategy
    evictor: DefaultEvictor  # of its profile

    @property
    def name(self) -> str:
        return type(self.strategy).__name__


class RebalancePolicy(NamedTuple):
    settings: Document
    enabled: list[Enabled]  # in the order in which they run
    warnings: list[str]

    @property
    def usage_queries(self) -> set[str]:
        lows = (each.strategy for each in self.enabled if isinstance(each.strategy, LowNodeUtilization))
        return {low.metrics_utilization.query for low in lows if low.metrics_utilization}


def read_rebalance_policy(path: Path) -> RebalancePolicy:
    documents = read_documents(path, MAX_POLICY_MIB, as_typed=True)
    with located(path):
        if (
            len(documents) == 1
            and field_of(documents[0], "profiles") is not None
            and "kind" not in documents[0]
        ):
            raise InvalidInput(f"kind: is required, and must be {KIND}")
        return _Reader(
            validated(Document, find_one(documents, Sought(KIND, "descheduler", _in_values)))
        ).policy()


def _in_values(values: Part) -> Iterator[Json]:
    """The descheduler's chart or ours, perhaps as part of a larger one. Each adds the two missing keys."""
    for chart in (values, *values.each("*")):
        version = chart.at("deschedulerPolicyAPIVersion").value or VERSION
        for body in (chart.at("deschedulerPolicy").value, chart.at("rebalancer.policy").value):
            if isinstance(body, dict):
                yield {"apiVersion": version, "kind": KIND} | body


def _listed(problems: list[str]) -> str:
    shown = problems[:_MAX_PROBLEMS_SHOWN]
    if hidden := len(problems) - len(shown):
        shown.append(f"and {hidden} more")
    return "\n  ".join(shown if len(shown) == 1 else ["these need mending:", *shown])


class _Reader:
    """Gathers every problem, so that one run shows them all."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._problems: list[str] = []
        self._warnings = [f"{path}: unknown key, ignored" for path in unknown_keys(document)]

    def policy(self) -> RebalancePolicy:
        enabled = [
            each
            for number, profile in enumerate(self._document.profiles)
            for each in self._profile(profile, f"profiles.{number}")
        ]
        policy = RebalancePolicy(self._document, enabled, self._warnings)
        for query in sorted(policy.usage_queries):
            if not self._document.provides(source := "Prometheus" if query else "KubernetesMetrics"):
                self._problems.append(f"metricsUtilization: metricsProviders has no source {source}")
        if self._problems:
            raise InvalidInput(_listed(list(dict.fromkeys(self._problems))))
        enabled.sort(key=lambda each: each.strategy.point == "balance")
        return policy

    def _profile(self, profile: ProfileEntry, path: str) -> Iterator[Enabled]:
        configured: dict[str, PluginArgs | None] = {}
        for number, entry in enumerate(profile.plugin_config):
            if plugin := self._plugin(entry.name, f"{path}.pluginConfig.{number}"):
                configured.setdefault(entry.name, self._arguments(plugin, entry.args, path))
        stated = configured.get(DefaultEvictor.__name__)
        evictor = stated if isinstance(stated, DefaultEvictor) else DefaultEvictor()
        for point, names in profile.plugins.enabled().items():
            for name in dict.fromkeys(names):
                if not (plugin := self._plugin(name, where := f"{path}.plugins.{point}")):
                    continue
                points = (plugin.point,) if issubclass(plugin, Strategy) else ("filter", "preevictionfilter")
                if point not in points:
                    self._problems.append(f"{where}: {name} belongs under {points[0]}")
                elif isinstance(strategy := configured.get(name), Strategy):
                    yield Enabled(strategy, evictor)
                elif name not in configured and plugin is not DefaultEvictor:
                    self._problems.append(f"{where}: {name} has no entry in pluginConfig")

    def _plugin(self, name: str, path: str) -> type[PluginArgs] | None:
        if name not in PLUGINS:
            closest = difflib.get_close_matches(name[:100], PLUGINS, n=1)
            hint = f" (did you mean {closest[0]}?)" if closest else ""
            self._problems.append(f"{path}: unknown plugin {excerpt(name)}{hint}")
        return PLUGINS.get(name)

    def _arguments(self, plugin: type[PluginArgs], args: Any, profile: str) -> PluginArgs | None:
        path = f"{profile}.{plugin.__name__}.args"
        try:
            parsed = validated(plugin, {} if args is None else args, path)
        except InvalidInput as error:
            self._problems.append(str(error))
            return None
        own = parsed.warnings() if isinstance(parsed, Strategy | DefaultEvictor) else []
        self._warnings += [f"{path}.{warning}" for warning in (*own, *stray_namespaces(parsed))]
        return parsed
