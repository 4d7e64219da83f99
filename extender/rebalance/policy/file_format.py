"""The keys of a DeschedulerPolicy outside any plugin's args. Real files carry leftovers, which may stay."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from extender.model.errors import excerpt
from extender.model.parsing.fields import CountOrZero
from extender.model.parsing.validation import Settings
from extender.rebalance.planning.allowance import RoundLimits
from extender.rebalance.policy.arguments import SelectorText
from extender.rebalance.strategies.low_utilization import Source

KIND = "DeschedulerPolicy"
VERSION = "descheduler/v1alpha2"


class _Lenient(Settings):
    model_config = ConfigDict(extra="allow")


class _Reference(_Lenient):
    namespace: str = Field(min_length=1)
    name: str = Field(min_length=1)


class _AuthToken(_Lenient):
    secret_reference: _Reference


class Prometheus(_Lenient):
    url: str = Field(pattern=r"^https?://\S+$")
    auth_token: _AuthToken | None = None

    @property
    def secret(self) -> tuple[str, str] | None:
        reference = self.auth_token and self.auth_token.secret_reference
        return (reference.namespace, reference.name) if reference else None


class _Provider(_Lenient):
    source: Source
    prometheus: Prometheus | None = None

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if self.source == "Prometheus" and not self.prometheus:
            raise ValueError("prometheus.url: is required")
        return self


class _Collector(_Lenient):
    enabled: bool = False


class _PluginEntry(_Lenient):
    name: str
    args: Any = None


class _PluginSet(_Lenient):
    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()  # has no effect in the descheduler either


class _Points(_Lenient):
    deschedule: _PluginSet = _PluginSet()
    balance: _PluginSet = _PluginSet()
    filter: _PluginSet = _PluginSet()
    preevictionfilter: _PluginSet = _PluginSet()
    presort: _PluginSet = _PluginSet()
    sort: _PluginSet = _PluginSet()

    def enabled(self) -> dict[str, tuple[str, ...]]:
        points = ("deschedule", "balance", "filter", "preevictionfilter")
        return {point: getattr(self, point).enabled for point in points}


class ProfileEntry(_Lenient):
    name: str = ""
    plugin_config: tuple[_PluginEntry, ...] = ()
    plugins: _Points = _Points()


class Document(_Lenient):
    api_version: str
    kind: Literal["DeschedulerPolicy"]
    profiles: tuple[ProfileEntry, ...] = ()
    node_selector: SelectorText = ""
    max_no_of_pods_to_evict_total: CountOrZero | None = None
    max_no_of_pods_to_evict_per_node: CountOrZero | None = None
    max_no_of_pods_to_evict_per_namespace: CountOrZero | None = None
    grace_period_seconds: CountOrZero | None = Field(default=None, le=2**31)
    eviction_failure_event_notification: bool = False
    metrics_collector: _Collector = _Collector()
    metrics_providers: tuple[_Provider, ...] = ()

    @field_validator("api_version")
    @classmethod
    def _is_current(cls, version: str) -> str:
        if version != VERSION:
            raise ValueError(
                f"must be {VERSION}, which has profiles in place of strategies; found {excerpt(version)}"
            )
        return version

    @model_validator(mode="after")
    def _each_source_once(self) -> Self:
        if len(set(self._sources())) < len(self._sources()):
            raise ValueError("metricsProviders: a source appears twice, counting metricsCollector as one")
        return self

    @property
    def limits(self) -> RoundLimits:
        return RoundLimits(
            self.max_no_of_pods_to_evict_total,
            self.max_no_of_pods_to_evict_per_node,
            self.max_no_of_pods_to_evict_per_namespace,
        )

    @property
    def prometheus(self) -> Prometheus | None:
        return next((each.prometheus for each in self.metrics_providers if each.source == "Prometheus"), None)

    def provides(self, source: str) -> bool:
        return source in self._sources()

    def _sources(self) -> list[str]:
        collected = ["KubernetesMetrics"] if self.metrics_collector.enabled else []
        return [*collected, *(each.source for each in self.metrics_providers)]


def unknown_keys(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, tuple):
        for number, item in enumerate(value):
            yield from unknown_keys(item, f"{path}{number}.")
    elif isinstance(value, _Lenient):
        yield from (path + excerpt(key)[1:-1] for key in value.model_extra or ())
        for name, field in type(value).model_fields.items():
            yield from unknown_keys(getattr(value, name), f"{path}{field.alias}.")
