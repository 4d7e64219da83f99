"""Settings that switch off one of kube-scheduler's own checks. The verbs do not repeat those."""

from collections.abc import Iterator

from extender.inspection.doctor.findings import Finding
from extender.inspection.doctor.scheduler_file.config import Config, Profile
from extender.inspection.doctor.scheduler_file.plugins import NEWEST_KNOWN, stock_plugins
from extender.model.gpu.vendors import VENDOR_DOMAINS, vendor_of
from extender.model.policy import Policy
from extender.placement.diagnostics import listed

# What nobody checks without each plugin.
_RELIED_ON = {
    "NodeResourcesFit": "whether a node has room",
    "NodeUnschedulable": "cordons",
    "TaintToleration": "taints",
    "NodeAffinity": "node selectors and node affinity",
    "NodePorts": "host ports",
    "InterPodAffinity": "pod affinity",
    "PodTopologySpread": "topology spread constraints",
    "VolumeBinding": "where volumes can be used",
    "VolumeZone": "the zones of volumes",
    "VolumeRestrictions": "volumes that only one pod may use",
    "NodeVolumeLimits": "how many volumes a node can attach",
    "DynamicResources": "resource claims",
    "SchedulingGates": "scheduling gates",
}
_DECIDING_POINTS = ("preEnqueue", "preFilter", "filter", "reserve", "preBind")


def check_stock_checks(config: Config, policy: Policy) -> Iterator[Finding]:
    # `shadow` and `passThrough` recheck nothing.
    rechecks = policy.recheck_stock_rules and policy.enforcement == "active"
    for profile in config.profiles:
        where = f"profile {profile.scheduler_name}"
        if not rechecks and (gpus := [each for each in config.ignored_by(profile) if _is_gpu(each, policy)]):
            text = f"{where} ignores {listed(gpus)}, so nobody counts free GPUs and nodes are overcommitted"
            mend = "stop ignoring it, or set recheckStockRules in the policy"
            yield Finding("fault", text, mend)
        for name in _switched_off(profile):
            if not (rechecks and name == "PodTopologySpread"):
                text = f"{where} disables {name}, so nobody checks {_RELIED_ON[name]}"
                yield Finding("fault", text, "enable it again, or disable only its `score`")
        if not profile.plugins.runs("DefaultPreemption", "postFilter"):
            text = (
                f"{where} disables DefaultPreemption, so it preempts for no pod, whatever `explain` predicts"
            )
            yield Finding("warning", text, "enable it again, unless that is meant")


def _switched_off(profile: Profile) -> Iterator[str]:
    stock = stock_plugins(NEWEST_KNOWN)
    for name in _RELIED_ON:
        points = (point for point in stock[name].points if point in _DECIDING_POINTS)
        if not all(profile.plugins.runs(name, point) for point in points):
            yield name


def _is_gpu(ignored: str, policy: Policy) -> bool:
    domain, _, name = ignored.partition("/")
    if name == "*":
        return domain in (*VENDOR_DOMAINS, *(each.partition("/")[0] for each in policy.gpu.resources))
    return bool(vendor_of(ignored, policy.gpu.resources))
