"""The DefaultEvictor: which pods no plugin may evict."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, Self

from pydantic import Field, model_validator

from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.fields import CountOrZero, Integer, LabelSelector, Seconds
from extender.model.parsing.validation import Settings
from extender.model.selectors import Selector, matches
from extender.rebalance.planning.draft import Draft
from extender.rebalance.policy.arguments import CheckedSelector, PluginArgs, SelectorText
from extender.rebalance.state.residents import Mark, Resident

CRITICAL_PRIORITY = 2_000_000_000  # that of the PriorityClass system-cluster-critical

_Default = Literal["PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"]
_Extra = Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"]


class _Named(Settings):
    name: str = Field(min_length=1)


class _ClaimSettings(Settings):
    protected_storage_classes: tuple[_Named, ...] = ()


class _ProtectionSettings(Settings):
    pods_with_pvc: _ClaimSettings = Field(default=_ClaimSettings(), alias="PodsWithPVC")


class _PodProtections(Settings):
    default_disabled: tuple[_Default, ...] = ()
    extra_enabled: tuple[_Extra, ...] = ()
    config: _ProtectionSettings = _ProtectionSettings()


class _PriorityThreshold(Settings):
    value: Integer | None = Field(default=None, le=CRITICAL_PRIORITY)
    name: str = ""

    @model_validator(mode="after")
    def _one_of_the_two(self) -> Self:
        if self.name and self.value is not None:
            raise ValueError("give only one of value and name")
        return self


class DefaultEvictor(PluginArgs):
    node_selector: SelectorText = ""
    label_selector: CheckedSelector = LabelSelector()
    namespace_label_selector: CheckedSelector = LabelSelector()
    priority_threshold: _PriorityThreshold = _PriorityThreshold()
    node_fit: bool = False
    min_replicas: CountOrZero = 0
    min_pod_age: Seconds | None = None
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: _PodProtections = _PodProtections()
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = Field(default=False, alias="ignorePodsWithoutPDB")

    @model_validator(mode="after")
    def _one_way_to_say_it(self) -> Self:
        listed = self.pod_protections.default_disabled + self.pod_protections.extra_enabled
        if len(set(listed)) < len(listed):
            raise ValueError("podProtections: names a protection twice")
        if listed and self._flagged():
            raise ValueError("podProtections: cannot be combined with the evict... and ignore... flags")
        return self

    @cached_property
    def switched(self) -> frozenset[str]:
        """The default protections that are off, and the extra ones that are on."""
        listed = self.pod_protections
        return frozenset((*listed.default_disabled, *listed.extra_enabled, *self._flagged()))

    def warnings(self) -> list[str]:
        ignored = {
            "priorityThreshold: has no effect while system-critical pods may be evicted": (
                self.priority_threshold != _PriorityThreshold() and "SystemCriticalPods" in self.switched
            ),
            "podProtections.config: has no effect unless PodsWithPVC is enabled": (
                self.pod_protections.config != _ProtectionSettings() and "PodsWithPVC" not in self.switched
            ),
        }
        return [text for text, holds in ignored.items() if holds]

    def _flagged(self) -> list[str]:
        flags = {
            "PodsWithLocalStorage": self.evict_local_storage_pods,
            "DaemonSetPods": self.evict_daemon_set_pods,
            "SystemCriticalPods": self.evict_system_critical_pods,
            "FailedBarePods": self.evict_failed_bare_pods,
            "PodsWithPVC": self.ignore_pvc_pods,
            "PodsWithoutPDB": self.ignore_pods_without_pdb,
        }
        return [name for name, is_set in flags.items() if is_set]


class Protections:
    def __init__(self, args: DefaultEvictor, draft: Draft) -> None:
        self.args = args
        self._draft = draft
        self._catalog = draft.cluster.catalog
        self._pods: Selector = args.label_selector.compiled()
        self._namespaces: Selector = args.namespace_label_selector.compiled()
        self._threshold = self._priority_threshold()

    def reason(self, resident: Resident) -> str | None:
        if self._namespaces:
            labels = self._catalog.namespace_labels.get(resident.pod.namespace)
            if labels is None or not matches(self._namespaces, labels):
                return "its namespace is not known to match namespaceLabelSelector"
        if Mark.FORCED in resident.marks:
            return None
        return next(self._by_default(resident), None) or next(self._on_request(resident), None)

    def _by_default(self, resident: Resident) -> Iterator[str]:
        lifted = self.args.switched
        if Mark.STATIC in resident.marks:
            yield "it is a static pod"
        if "DaemonSet" in resident.owner_kinds and "DaemonSetPods" not in lifted:
            yield "it belongs to a DaemonSet"
        if not resident.owner_kinds and not ("FailedBarePods" in lifted and resident.phase == "Failed"):
            yield "it has no owner"
        if "SystemCriticalPods" not in lifted and resident.pod.priority >= self._threshold:
            critical = resident.pod.priority >= CRITICAL_PRIORITY
            yield "it is system-critical" if critical else "its priority is not below priorityThreshold"
        if Mark.LOCAL_STORAGE in resident.marks and "PodsWithLocalStorage" not in lifted:
            yield "it has local storage"

    def _on_request(self, resident: Resident) -> Iterator[str]:
        args, pod = self.args, resident.pod
        if not matches(self._pods, pod.labels):
            yield "it does not match the DefaultEvictor's labelSelector"
        if args.no_eviction_policy == "Mandatory" and Mark.RELUCTANT in resident.marks:
            yield "it is annotated prefer-no-eviction"
        if "PodsWithPVC" in args.switched and self._has_protected_claim(resident):
            yield "it has a volume claim"
        if "PodsWithoutPDB" in args.switched and not self._draft.cluster.budgets.charged_for(pod):
            yield "it has no disruption budget"
        if "PodsWithResourceClaims" in args.switched and pod.resource_claims:
            yield "it has a resource claim"
        if args.min_replicas > 1 and resident.owner_kinds and self._replicas(resident) < args.min_replicas:
            yield "its controller has fewer than minReplicas"
        if args.min_pod_age is not None and self._draft.survey.now - resident.started < args.min_pod_age:
            yield "it is younger than minPodAge"

    def _replicas(self, resident: Resident) -> int:
        """A running pod counts only active replicas. A finished one, as of a Job, counts them all."""
        if not resident.controller:
            return 1
        if resident.pod.finished:
            return self._pods_by_controller[resident.controller_key]
        return self._draft.replicas(resident)

    @cached_property
    def _pods_by_controller(self) -> Counter[tuple[str, str]]:
        return Counter(each.controller_key for each in self._draft.survey.residents)

    def _has_protected_claim(self, resident: Resident) -> bool:
        pod, settings = resident.pod, self.args.pod_protections.config.pods_with_pvc
        classes = {each.name for each in settings.protected_storage_classes}
        claims = [self._catalog.claims.get(name, pod.namespace) for name in pod.footprint.claims]
        return any(not (classes and claim) or claim.storage_class in {*classes, ""} for claim in claims)

    def _priority_threshold(self) -> int:
        stated = self.args.priority_threshold
        if not stated.name:
            return CRITICAL_PRIORITY if stated.value is None else stated.value
        if not (found := self._catalog.priority_classes.get(stated.name)):
            raise InvalidInput(
                f"priorityThreshold: the cluster shows no PriorityClass {excerpt(stated.name)}"
            )
        return min(int(found.get("value", 0)), CRITICAL_PRIORITY)
