"""Whether a KubeSchedulerConfiguration calls the extender, and safely."""

import math
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator

from extender.inspection.doctor.findings import Finding
from extender.model import defaults
from extender.model.errors import InvalidInput, located
from extender.model.gpu.shares import MEMORY
from extender.model.parsing.documents import decode_text, parse_documents
from extender.model.parsing.validation import Settings, validated
from extender.model.pod.record import DEFAULT_SCHEDULER
from extender.model.policy import Policy
from extender.placement.diagnostics import listed

_API_VERSION = "kubescheduler.config.k8s.io/v1"
_KIND = "KubeSchedulerConfiguration"
# One of our ten levels is worth 10 x weight. Up to this, a single stock score can outvote a level.
_OUTVOTED_WEIGHT = 10
_REPRINT = "`kube-extender scheduler-config` prints a working one"


class _Part(Settings):
    model_config = ConfigDict(extra="ignore")  # most of the file is kube-scheduler's business


class _Tls(_Part):
    insecure: bool = False
    server_name: str = ""
    ca_file: str = ""
    ca_data: str = ""
    cert_file: str = ""
    cert_data: str = ""


class _Resource(_Part):
    name: str
    ignored_by_scheduler: bool = False


class ExtenderEntry(_Part):
    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: int = 0
    node_cache_capable: bool = False
    ignorable: bool = False
    enable_https: bool = Field(default=False, alias="enableHTTPS")
    tls_config: _Tls = _Tls()
    managed_resources: tuple[_Resource, ...] = ()

    @field_validator("url_prefix")
    @classmethod
    def _has_host(cls, url: str) -> str:
        if not urlsplit(url).hostname:
            raise ValueError("must be a URL such as https://host:8443")
        return url

    @property
    def host(self) -> str:
        return self.tls_config.server_name or urlsplit(self.url_prefix).hostname or ""


class _Arguments(_Part):
    ignored_resources: tuple[str, ...] = ()


class _Plugin(_Part):
    args: _Arguments = _Arguments()


class _Profile(_Part):
    scheduler_name: str = DEFAULT_SCHEDULER
    plugin_config: tuple[_Plugin, ...] = ()


class Config(_Part):
    api_version: str = ""
    percentage_of_nodes_to_score: int = 0
    profiles: tuple[_Profile, ...] = ()
    extenders: tuple[ExtenderEntry, ...] = ()

    @property
    def scheduler_names(self) -> list[str]:
        """An extender applies to every profile."""
        return [each.scheduler_name for each in self.profiles] or [DEFAULT_SCHEDULER]

    def entry(self, service: str) -> ExtenderEntry | None:
        """Ours: the only extender, or the one whose host is named after the Service."""
        named = [each for each in self.extenders if each.host.partition(".")[0] == service]
        return next(iter(self.extenders if len(self.extenders) == 1 else named), None)


class Setting(NamedTuple):
    """What the same configuration can be right or wrong for."""

    service: str = "kube-extender"
    own_scheduler: str | None = None  # of the extender's pods, if it is known to run in the cluster
    shared_gpus: bool = False
    pods_with_hard_rules: tuple[str, ...] = ()
    policy: Policy = Policy()
    behind_schedulers: tuple[str, ...] | None = None  # if the extender's flags are known
    plans_ahead: bool = False


def read_config(raw: bytes, source: object) -> Config:
    with located(source):
        documents = parse_documents(decode_text(raw))
        found = [each for each in documents if isinstance(each, dict) and each.get("kind") == _KIND]
        if len(found) != 1:
            raise InvalidInput(f"expected one document of kind {_KIND}, found {len(found)}")
        return validated(Config, found[0])


def check_config(config: Config, setting: Setting) -> list[Finding]:
    if not (entry := config.entry(setting.service)):
        return [Finding("fault", f"no entry under `extenders` leads to {setting.service}", _REPRINT)]
    findings = [
        *_calls(config, entry),
        *_tls(entry),
        *_outages(config, entry, setting),
        *_scores(config, entry),
        *_jobs(config, entry, setting),
    ]
    if setting.shared_gpus:
        findings += _shares(config, entry)
    if setting.plans_ahead:
        findings += _nominations(config, entry)
    return findings or [Finding("ok", f"kube-scheduler is set to call {entry.url_prefix}")]


def _calls(config: Config, entry: ExtenderEntry) -> Iterator[Finding]:
    if config.api_version != _API_VERSION:
        yield Finding("fault", f"kube-scheduler reads only apiVersion {_API_VERSION}", _REPRINT)
    if entry.filter_verb != "filter":
        yield Finding("fault", "filter is never called, so no rule applies", "set filterVerb: filter")
    if entry.bind_verb != "bind":
        yield Finding("warning", "bind is never called, so a burst can overrun a cap", "set bindVerb: bind")
    if not entry.node_cache_capable:
        text = "nodeCacheCapable is false: calls carry whole nodes, and stock scores see every node as empty"
        yield Finding("warning", text, "set nodeCacheCapable: true")


def _tls(entry: ExtenderEntry) -> Iterator[Finding]:
    tls = entry.tls_config
    if urlsplit(entry.url_prefix).scheme != "https":
        yield Finding("warning", "plain HTTP: whoever reaches the port can bind pods", "use an https:// URL")
        return
    if tls.insecure or not (tls.ca_file or tls.ca_data):
        effect = (
            "does not verify the extender"
            if tls.insecure or entry.enable_https
            else "cannot trust the extender"
        )
        yield Finding(
            "fault",
            f"no CA is in use, so kube-scheduler {effect}",
            "set tlsConfig.caFile, without `insecure`",
        )
    if not (tls.cert_file or tls.cert_data):
        yield Finding(
            "fault", "no client certificate, so every call is refused", "set tlsConfig.certFile and keyFile"
        )


def _outages(config: Config, entry: ExtenderEntry, setting: Setting) -> Iterator[Finding]:
    if entry.ignorable:
        text, mend = (
            "ignorable is true, so a failed call or a refused bind can split a gang, and skips hard rules",
            "set ignorable: false",
        )
        pods = setting.pods_with_hard_rules
        yield (
            Finding("fault", f"{text}, which {len(pods)} pod(s) have: {listed(pods)}", mend)
            if pods
            else Finding("warning", f"{text}; no pod that was read has any", mend)
        )
        return
    own = setting.own_scheduler or DEFAULT_SCHEDULER
    if own in config.scheduler_names and not entry.managed_resources:
        text = f"self-deadlock: while the extender is down {own} places no pod, so it could not bring it back"
        mend = "use a second scheduler, or managedResources (`scheduler-config --gpu-pods-only`)"
        if setting.own_scheduler or "svc" in entry.host.split("."):
            yield Finding("fault", text, mend)
        else:
            yield Finding("warning", text, f"unless it runs outside the cluster or as a static pod, {mend}")


def _scores(config: Config, entry: ExtenderEntry) -> Iterator[Finding]:
    if entry.prioritize_verb != "prioritize":
        yield Finding(
            "fault", "prioritize is never called, so nothing is packed", "set prioritizeVerb: prioritize"
        )
    elif entry.weight < defaults.WEIGHT:
        text = f"with weight {entry.weight}, kube-scheduler's own scores can outvote the packing"
        yield Finding(
            "fault" if entry.weight <= _OUTVOTED_WEIGHT else "warning",
            text,
            f"set weight: {defaults.WEIGHT}",
        )
    if config.percentage_of_nodes_to_score != 100:
        text = "beyond 100 nodes the extender sees only a sample, which scatters pods"
        yield Finding("warning", text, "set percentageOfNodesToScore: 100")


def _jobs(config: Config, entry: ExtenderEntry, setting: Setting) -> Iterator[Finding]:
    """A missing filterVerb and `ignorable` harm gangs too, and have findings of their own."""
    policy, behind = setting.policy, setting.behind_schedulers
    if policy.gangs.enabled and entry.preempt_verb != "preempt":
        text = "preempt is never called, so pods can be evicted for a gang that cannot start"
        yield Finding("warning", text, "set preemptVerb: preempt")
    if behind is None or not (policy.gangs.enabled or math.isfinite(policy.queueing.hold_after)):
        return
    if unnamed := [name for name in config.scheduler_names if name not in behind]:
        text = (
            f"--behind-scheduler does not name {listed(unnamed)}, so after each start of the extender "
            "its waiting jobs go unseen until kube-scheduler calls about one of its pods"
        )
        yield Finding("warning", text, "add it to the chart's behindSchedulers")


def _nominations(config: Config, entry: ExtenderEntry) -> Iterator[Finding]:
    off = "or turn --plan-ahead off"
    if entry.preempt_verb != "preempt":
        text = "preempt is never called, so a nomination of --plan-ahead can make another pod evict"
        yield Finding("fault", text, f"set preemptVerb: preempt, {off}")
    if len(config.extenders) > 1:
        text = "--plan-ahead chooses a pod's node without the scores of the other extenders"
        yield Finding("warning", text, f"accept that, {off}")


def _shares(config: Config, entry: ExtenderEntry) -> Iterator[Finding]:
    ignored = [each.name for each in entry.managed_resources if each.ignored_by_scheduler]
    ignored += [
        name for each in config.profiles for p in each.plugin_config for name in p.args.ignored_resources
    ]
    mend = "use what `scheduler-config --shared-gpus` prints"
    if MEMORY not in ignored:
        yield Finding("fault", f"kube-scheduler looks for {MEMORY} on nodes, and refuses every share", mend)
    if entry.ignorable or entry.bind_verb != "bind":
        yield Finding("fault", "shared GPUs need every bind to go through the extender", mend)
