"""DeviceTaintRules, by which an administrator taints devices that the driver shows as healthy."""

from collections.abc import Iterable
from typing import NamedTuple

from extender.model.dra.claims import read_selectors
from extender.model.dra.selectors import Unevaluated, selects
from extender.model.dra.slices import Device, Slice
from extender.model.parsing.documents import Json
from extender.model.taints import Taint, read_taints

# Of the API group, in Kubernetes 1.37, 1.36 and before.
TAINT_RULE_VERSIONS = ("v1", "v1beta2", "v1alpha3")


class TaintRule(NamedTuple):
    taints: tuple[Taint, ...]
    names: tuple[str | None, ...]  # of the driver, the pool and the device. None stands for any
    # Only Kubernetes 1.34 has these two.
    device_class: str | None
    selectors: tuple[str, ...]

    def applies_to(self, device: Device) -> bool:
        if any(wanted not in (None, name) for wanted, name in zip(self.names, device[:3], strict=True)):
            return False
        try:
            return all(selects(each, device) for each in self.selectors)
        except Unevaluated:
            return False


def read_taint_rule(raw: Json) -> TaintRule:
    """One with no selector taints nothing."""
    spec = raw.get("spec", {})
    selector = spec.get("deviceSelector", {})
    return TaintRule(
        taints=read_taints({"taints": [spec.get("taint", {})]}) if "deviceSelector" in spec else (),
        names=tuple(map(selector.get, ("driver", "pool", "device"))),
        device_class=selector.get("deviceClassName"),
        selectors=read_selectors(selector),
    )


def with_taints(published: Slice, rules: Iterable[TaintRule]) -> Slice:
    for rule in rules:
        devices = (
            d._replace(taints=d.taints + rule.taints) if rule.applies_to(d) else d for d in published.devices
        )
        published = published._replace(devices=tuple(devices))
    return published
