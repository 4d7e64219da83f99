"""The stock plugins, and which of them a profile runs at each extension point."""

from typing import Annotated, NamedTuple, Self

from pydantic import Field, StrictStr, model_validator
from pydantic.alias_generators import to_camel

from extender.inspection.doctor.scheduler_file.values import Int32, Strict, require_distinct

NEWEST_KNOWN = 34  # the minor version of Kubernetes up to which this table was checked
_FILTER = ("preFilter", "filter")
_SCORE = ("preScore", "score")


class Stock(NamedTuple):
    name: str
    points: tuple[str, ...]
    since: int = 0  # minor versions
    until: int = 1000


_STOCK = (
    Stock("PrioritySort", ("queueSort",)),
    Stock("SchedulingGates", ("preEnqueue",)),
    Stock("NodeUnschedulable", ("filter",)),
    Stock("NodeName", ("filter",)),
    Stock("TaintToleration", ("filter", *_SCORE)),
    *(
        Stock(name, (*_FILTER, *_SCORE))
        for name in ("NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity")
    ),
    *(Stock(name, _FILTER) for name in ("NodePorts", "VolumeRestrictions", "NodeVolumeLimits", "VolumeZone")),
    Stock("VolumeBinding", (*_FILTER, *_SCORE, "reserve", "preBind")),
    Stock("DynamicResources", ("preEnqueue", *_FILTER, "postFilter", "reserve", "preBind")),
    Stock("DefaultPreemption", ("postFilter",), until=31),
    Stock("DefaultPreemption", ("preEnqueue", "postFilter"), since=32),
    Stock("NodeResourcesBalancedAllocation", _SCORE),
    Stock("ImageLocality", ("score",)),
    Stock("DefaultBinder", ("bind",)),
    *(Stock(f"{disks}Limits", _FILTER, until=30) for disks in ("EBS", "GCEPD", "AzureDisk", "Cinder")),
)


def stock_plugins(minor: int) -> dict[str, Stock]:
    return {each.name: each for each in _STOCK if each.since <= minor <= each.until}


class _Plugin(Strict):
    name: StrictStr = ""
    weight: Annotated[Int32, Field(ge=0)] = 0


class PluginSet(Strict):
    enabled: tuple[_Plugin, ...] = ()
    disabled: tuple[_Plugin, ...] = ()

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        require_distinct((each.name for each in self.enabled), "plugin")
        return self

    def runs(self, name: str, otherwise: bool) -> bool:
        is_disabled = any(each.name in (name, "*") for each in self.disabled)
        return any(each.name == name for each in self.enabled) or (otherwise and not is_disabled)


class Plugins(Strict):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()

    def by_point(self) -> dict[str, PluginSet]:
        return {to_camel(name): each for name, each in self}

    def runs(self, name: str, point: str) -> bool:
        """For a stock plugin, at one of its points."""
        return self.by_point()[point].runs(name, otherwise=self.multi_point.runs(name, otherwise=True))
