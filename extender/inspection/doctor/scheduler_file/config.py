"""The file's format, with the rules that hold in every release of kube-scheduler."""

from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import Field, StrictBool, StrictFloat, StrictStr, field_validator, model_validator

from extender.inspection.doctor.scheduler_file.plugin_args import ARGUMENTS, Arguments, NodeResourcesFitArgs
from extender.inspection.doctor.scheduler_file.plugins import Plugins
from extender.inspection.doctor.scheduler_file.values import (
    Data,
    Duration,
    ExtendedResource,
    Int32,
    Int64,
    Percent,
    Strict,
    require,
    require_distinct,
)
from extender.model.errors import located
from extender.model.parsing.documents import decode_text, parse_as_go
from extender.model.parsing.validation import validated
from extender.model.parsing.wrappers import Sought, find_one
from extender.model.pod.record import DEFAULT_SCHEDULER

_STOCK_LEASE = "kube-system", "kube-scheduler"
_SOUGHT = Sought("KubeSchedulerConfiguration", "kubescheduler.config.k8s.io", parse=parse_as_go)
_RETRY_JITTER = 1.2  # client-go's
_Arguments = TypeVar("_Arguments", bound=Arguments)


class Tls(Strict):
    insecure: StrictBool = False
    server_name: StrictStr = ""
    ca_file: StrictStr = ""
    ca_data: Data = b""
    cert_file: StrictStr = ""
    cert_data: Data = b""
    key_file: StrictStr = ""
    key_data: Data = b""

    @model_validator(mode="after")
    def _verifies_or_not(self) -> Self:
        require(not (self.insecure and (self.ca_file or self.ca_data)), "`insecure` excludes a CA")
        return self


class _Resource(Strict):
    name: ExtendedResource
    ignored_by_scheduler: StrictBool = False


class ExtenderEntry(Strict):
    url_prefix: StrictStr
    filter_verb: StrictStr = ""
    prioritize_verb: StrictStr = ""
    preempt_verb: StrictStr = ""
    bind_verb: StrictStr = ""
    weight: Int64 = 0
    node_cache_capable: StrictBool = False
    ignorable: StrictBool = False
    enable_https: StrictBool = Field(default=False, alias="enableHTTPS")
    http_timeout: Duration = 0
    tls_config: Tls = Tls()
    managed_resources: tuple[_Resource, ...] = ()

    @field_validator("url_prefix")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        require(is_usable, "must be a URL such as https://host:8443")
        return url

    @model_validator(mode="after")
    def _has_a_weight(self) -> Self:
        require(self.weight > 0 or not self.prioritize_verb, "with a prioritizeVerb, weight must be above 0")
        return self

    @property
    def host(self) -> str:
        return self.tls_config.server_name or urlsplit(self.url_prefix).hostname or ""


class _PluginConfig(Strict):
    name: StrictStr = Field(min_length=1)
    args: Any = None

    @model_validator(mode="after")
    def _suits_its_plugin(self) -> Self:
        require(self.name != "PrioritySort" or self.args is None, "PrioritySort takes no args")
        self.arguments()
        return self

    def arguments(self) -> Arguments | None:
        model = ARGUMENTS.get(self.name)
        return validated(model, {} if self.args is None else self.args, "args") if model else None


class Profile(Strict):
    scheduler_name: StrictStr = Field(default=DEFAULT_SCHEDULER, min_length=1)
    percentage_of_nodes_to_score: Percent | None = None
    plugins: Plugins = Plugins()
    plugin_config: tuple[_PluginConfig, ...] = ()

    @model_validator(mode="after")
    def _can_schedule(self) -> Self:
        require_distinct((each.name for each in self.plugin_config), "pluginConfig")
        for name, point in (("PrioritySort", "queueSort"), ("DefaultBinder", "bind")):
            require(self.plugins.runs(name, point), f"no {point} plugin is left; enable {name}")
        return self

    def arguments(self, model: type[_Arguments]) -> _Arguments:
        stated = (each.arguments() for each in self.plugin_config)
        return next((each for each in stated if isinstance(each, model)), model())


class _Election(Strict):
    leader_elect: StrictBool = True
    lease_duration: Duration = 0
    renew_deadline: Duration = 0
    retry_period: Duration = 0
    resource_lock: StrictStr = ""
    resource_name: StrictStr = ""
    resource_namespace: StrictStr = ""

    @model_validator(mode="after")
    def _can_be_held(self) -> Self:
        if self.leader_elect:
            lease, renew, retry = self.lease_duration or 15, self.renew_deadline or 10, self.retry_period or 2
            in_order = lease > renew > _RETRY_JITTER * retry > 0
            require(in_order, "leaseDuration must exceed renewDeadline, and that 1.2 times retryPeriod")
            require(self.resource_lock in ("", "leases"), "resourceLock must be leases")
        return self

    @property
    def lease(self) -> tuple[str, str] | None:
        named = self.resource_namespace or _STOCK_LEASE[0], self.resource_name or _STOCK_LEASE[1]
        return named if self.leader_elect else None


class _Connection(Strict):
    kubeconfig: StrictStr = ""
    accept_content_types: StrictStr = ""
    content_type: Literal["", "application/json", "application/vnd.kubernetes.protobuf"] = ""
    qps: Annotated[StrictFloat, Field(gt=-1e38, lt=1e38)] = 0
    burst: Annotated[Int32, Field(ge=0)] = 0


class Config(Strict):
    api_version: Literal["kubescheduler.config.k8s.io/v1"]
    kind: Literal["KubeSchedulerConfiguration"]
    parallelism: Annotated[Int32, Field(gt=0)] = 16
    leader_election: _Election = _Election()
    client_connection: _Connection = _Connection()
    enable_profiling: StrictBool = True
    enable_contention_profiling: StrictBool = True
    percentage_of_nodes_to_score: Percent = 0
    pod_initial_backoff_seconds: Annotated[Int64, Field(gt=0)] = 1
    pod_max_backoff_seconds: Int64 = 10
    delay_cache_until_active: StrictBool = False
    stated_profiles: tuple[Profile, ...] = Field(default=(), alias="profiles")
    extenders: tuple[ExtenderEntry, ...] = ()

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        backs_off = self.pod_max_backoff_seconds >= self.pod_initial_backoff_seconds
        require(backs_off, "podMaxBackoffSeconds is under podInitialBackoffSeconds")
        all_named = all("scheduler_name" in each.model_fields_set for each in self.profiles)
        require(all_named or len(self.profiles) == 1, "with several profiles, each needs a schedulerName")
        require_distinct(self.scheduler_names, "schedulerName")
        sorts = {each.plugins.queue_sort.model_dump_json() for each in self.profiles}
        require(len(sorts) == 1, "plugins.queueSort must be the same in every profile")
        binders = [each.url_prefix for each in self.extenders if each.bind_verb]
        require(len(binders) <= 1, f"only one extender may have a bindVerb, and {len(binders)} do")
        require_distinct(
            (r.name for each in self.extenders for r in each.managed_resources), "managed resource"
        )
        return self

    @property
    def profiles(self) -> tuple[Profile, ...]:
        return self.stated_profiles or (Profile(),)

    @property
    def scheduler_names(self) -> list[str]:
        """An extender applies to every profile."""
        return [each.scheduler_name for each in self.profiles]

    @property
    def takes_the_stock_lease(self) -> bool:
        return self.leader_election.lease == _STOCK_LEASE and DEFAULT_SCHEDULER not in self.scheduler_names

    def entry(self, service: str) -> ExtenderEntry | None:
        """Ours: the only extender, the one whose host is named after the Service, or one with our verbs."""
        named = [each for each in self.extenders if each.host.partition(".")[0] == service]
        alike = [
            each
            for each in self.extenders
            if (each.filter_verb, each.prioritize_verb, each.bind_verb) == ("filter", "prioritize", "bind")
        ]
        return next(iter(self.extenders if len(self.extenders) == 1 else named or alike), None)

    def ignored_by(self, profile: Profile) -> list[str]:
        """Resources, and groups such as `nvidia.com/*`. The extenders' list replaces the plugin's."""
        fit = profile.arguments(NodeResourcesFitArgs)
        managed = [
            r.name for each in self.extenders for r in each.managed_resources if r.ignored_by_scheduler
        ]
        return [*(managed or fit.ignored_resources), *(f"{group}/*" for group in fit.ignored_resource_groups)]


def find_config(raw: bytes, source: object) -> Any:
    with located(source):
        return find_one(parse_as_go(decode_text(raw)), _SOUGHT)
