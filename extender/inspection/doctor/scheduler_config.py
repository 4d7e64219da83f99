"""Whether a KubeSchedulerConfiguration calls the extender, and safely."""

import math
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from extender.inspection.doctor.findings import Finding
from extender.inspection.doctor.scheduler_file.config import Config, ExtenderEntry
from extender.inspection.doctor.scheduler_file.surroundings import Surroundings, files_named, refusals
from extender.inspection.doctor.stock_checks import check_stock_checks
from extender.model import defaults
from extender.model.gpu.shares import MEMORY
from extender.model.gpu.vendors import gpus_in
from extender.model.pod.record import DEFAULT_SCHEDULER
from extender.model.policy import Policy
from extender.placement.diagnostics import listed

# One of our ten levels is worth 10 x weight. Up to this, a single stock score can outvote a level.
_OUTVOTED_WEIGHT = 10
_SHORTEST_TIMEOUT = 1
_REPRINT = "`kube-extender scheduler-config` prints a working one"


class Setting(NamedTuple):
    """What the same configuration can be right or wrong for."""

    service: str = "kube-extender"
    own_scheduler: str | None = None  # of the extender's pods, if it is known to run in the cluster
    shared_gpus: bool = False
    pods_with_hard_rules: tuple[str, ...] = ()
    policy: Policy = Policy()
    behind_schedulers: tuple[str, ...] | None = None  # if the extender's flags are known
    plans_ahead: bool = False
    surroundings: Surroundings = Surroundings()


def not_loaded(why: object) -> Finding:
    return Finding("fault", f"kube-scheduler cannot work with this file: {why}", _REPRINT)


def check_config(config: Config, setting: Setting) -> list[Finding]:
    if refused := list(refusals(config, setting.surroundings)):
        return list(map(not_loaded, refused))
    if not (entry := config.entry(setting.service)):
        return [
            Finding(
                "fault",
                f"no entry under `extenders` leads to {setting.service}, by its host or its verbs",
                _REPRINT,
            )
        ]
    findings = [
        *_calls(config, entry),
        *_reach(entry, setting.policy),
        *_tls(entry),
        *check_stock_checks(config, setting.policy),
        *_outages(config, entry, setting),
        *_scores(config, entry),
        *_jobs(config, entry, setting),
    ]
    if setting.shared_gpus:
        findings += _shares(config, entry)
    if setting.plans_ahead:
        findings += _nominations(config, entry)
    unseen = setting.surroundings.files is None and files_named(config)
    caveat = ", if it finds the files that it names" if unseen else ""
    return findings or [Finding("ok", f"kube-scheduler is set to call {entry.url_prefix}{caveat}")]


def _calls(config: Config, entry: ExtenderEntry) -> Iterator[Finding]:
    if config.takes_the_stock_lease:
        text = "unless a flag says otherwise, it shares the Lease of the cluster's own scheduler"
        yield Finding("warning", text, "give leaderElection a resourceName of its own")
    if urlsplit(entry.url_prefix).path.strip("/"):
        text = f"the verbs are at the root, so calls to {entry.url_prefix} need a proxy that drops its path"
        yield Finding("warning", text, "end urlPrefix with the port")
    for verb, path in (("bind", entry.bind_verb), ("preempt", entry.preempt_verb)):
        if path not in ("", verb):
            yield Finding("fault", f"every call to /{path} fails", f"set {verb}Verb: {verb}")
    if entry.filter_verb != "filter":
        yield Finding("fault", "filter is never called, so no rule applies", "set filterVerb: filter")
    if entry.bind_verb != "bind":
        yield Finding("warning", "bind is never called, so a burst can overrun a cap", "set bindVerb: bind")
    if not entry.node_cache_capable:
        text = "nodeCacheCapable is false: calls carry whole nodes, and stock scores see every node as empty"
        yield Finding("warning", text, "set nodeCacheCapable: true")


def _reach(entry: ExtenderEntry, policy: Policy) -> Iterator[Finding]:
    if 0 < entry.http_timeout < _SHORTEST_TIMEOUT:
        text = "httpTimeout is under a second, so binds and large calls can time out"
        yield Finding("fault", text, "leave it out, or set 5s or more")
    names = [each.name for each in entry.managed_resources]
    if names and not gpus_in(dict.fromkeys(names, 1), policy.gpu.resources):
        text = f"only pods that ask for {listed(names)} reach the extender, and that is no GPU resource"
        yield Finding("fault", text, "check the spelling in managedResources")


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
    if not ((tls.cert_file or tls.cert_data) and (tls.key_file or tls.key_data)):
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
    stated = (each.percentage_of_nodes_to_score for each in config.profiles)
    if any((config.percentage_of_nodes_to_score if each is None else each) != 100 for each in stated):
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
    mend = "use what `scheduler-config --shared-gpus` prints"
    if all({MEMORY, "nvidia.com/*"}.isdisjoint(config.ignored_by(each)) for each in config.profiles):
        yield Finding("fault", f"kube-scheduler looks for {MEMORY} on nodes, and refuses every share", mend)
    if entry.ignorable or entry.bind_verb != "bind":
        yield Finding("fault", "shared GPUs need every bind to go through the extender", mend)
