"""Runs every check on what the flags give, or else on what the chart installed."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from extender.cluster.state import Cluster
from extender.inspection.doctor import calls
from extender.inspection.doctor.certificates import FILES, Expected, check_certificates
from extender.inspection.doctor.findings import Finding, Unchecked
from extender.inspection.doctor.gpu_labels import check_gpu_labels
from extender.inspection.doctor.release import Release, find_release
from extender.inspection.doctor.rights import check_rights, needed_rights
from extender.inspection.doctor.scheduler_config import Config, Setting, check_config, read_config
from extender.inspection.doctor.teams import Installation, check_teams
from extender.kube.api import ApiError, NotFound
from extender.kube.client import KubeClient
from extender.kube.kinds import PODS, MirroredKind
from extender.kube.read_once import connected, read_cluster
from extender.kube.snapshot import Snapshot
from extender.model.defaults import DEFAULT_PROFILE
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json, decode_text, parse_documents, read_file
from extender.model.parsing.validation import validated
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.placement.engine import Engine

_MAX_FILE_MIB = 1  # the most that a Secret or ConfigMap holds


@dataclass(frozen=True, kw_only=True)
class Given:
    snapshot: Path | None
    kubeconfig: Path | None
    policy: Policy | None
    shared_gpus: bool
    namespace: str
    release: str
    service_account: str | None
    scheduler_config: Path | None
    certs: Path | None
    ops_url: str | None


async def examine(given: Given) -> dict[str, list[Finding]]:
    visit = _Visit(given)
    async with AsyncExitStack() as stack:
        if not given.snapshot:
            await visit.find_release(await stack.enter_async_context(connected(given.kubeconfig)))
        await visit.read_cluster()
        checks = {
            "rbac": visit.rights,
            "gpu-labels": visit.gpu_labels,
            "scheduler-config": visit.scheduler_config,
            "certificates": visit.certificates,
            "calls": visit.calls,
        }
        if visit.has_teams:
            checks["teams"] = visit.teams
        return {name: await _concluded(check) for name, check in checks.items()}


async def _concluded(check: Callable[[], Awaitable[list[Finding]]]) -> list[Finding]:
    try:
        return await check()
    except Unchecked as unchecked:
        return [unchecked.finding]
    except NotFound as error:
        return [Finding("fault", str(error), "create it, or run `helm upgrade`")]
    except ApiError as error:
        return [Finding("unchecked", str(error), "try again with an admin's kubeconfig")]


class _Visit:
    def __init__(self, given: Given) -> None:
        self._given = given
        self._client: KubeClient | None = None
        self._release: Release | None = None
        self._no_release = "a snapshot does not show this"
        self._engine = Engine(Cluster(shared_gpus=given.shared_gpus), given.policy or Policy(), offline=True)
        self._policy_unread: list[Finding] = []
        self._with_hard_rules: list[str] = []
        self._config: Config | None = None
        if path := given.scheduler_config:
            self._config = read_config(read_file(path, _MAX_FILE_MIB), path)

    async def find_release(self, client: KubeClient) -> None:
        self._client = client
        try:
            self._release = release = await find_release(client, self._given.namespace, self._given.release)
        except Unchecked as error:
            if self._given.release:
                raise InvalidInput(f"{error}; {error.finding.mend}") from None
            self._no_release = str(error)
            return
        self._engine.cluster = Cluster(shared_gpus=bool(self._flag("--shared-gpus")))
        if not self._given.policy:
            try:
                text = decode_text((await release.files(release.extender, "policy")).get("policy.yaml", b""))
                self._engine.policy = validated(Policy, next(iter(parse_documents(text)), {}))
            except (ApiError, Unchecked, InvalidInput) as error:
                why = f"the policy was not read, so the defaults were assumed: {error}"
                self._policy_unread = [Finding("unchecked", why, "give --config")]

    async def read_cluster(self) -> None:
        if self._given.snapshot:
            Snapshot(self._given.snapshot, self._engine.cluster, self._index_hard_rules)
        else:
            await read_cluster(self._given.kubeconfig, self._engine.cluster, self._index_hard_rules)

    async def rights(self) -> list[Finding]:
        if not self._client:
            raise Unchecked(self._no_release, "run against the live cluster")
        if self._given.service_account:
            namespace, _, account = self._given.service_account.partition("/")
        else:
            release = self._installed("--service-account")
            namespace, account = release.namespace, release.pod_spec.get("serviceAccountName", "default")
        needed = needed_rights(self._flag, self._engine.policy, namespace)
        return await check_rights(self._client, namespace, account, needed)

    async def gpu_labels(self) -> list[Finding]:
        return check_gpu_labels(self._engine) + self._policy_unread

    async def scheduler_config(self) -> list[Finding]:
        if not self._config:
            release = self._installed("--scheduler-config")
            if not release.scheduler:
                raise Unchecked("the release runs no kube-scheduler", "give --scheduler-config")
            raw = (await release.files(release.scheduler, "config")).get("config.yaml", b"")
            try:
                self._config = read_config(raw, "the scheduler's ConfigMap")
            except InvalidInput as error:
                return [Finding("fault", str(error), "run `helm upgrade`")]
        setting = Setting(
            self._service,
            shared_gpus=self._engine.cluster.shared_gpus,
            pods_with_hard_rules=tuple(self._with_hard_rules),
            policy=self._engine.policy,
        )
        if self._release:
            # A variable holds several names, with spaces between them.
            behind = " ".join(self._flag("--behind-scheduler")).split() or [DEFAULT_PROFILE]
            setting = setting._replace(
                own_scheduler=self._release.pod_spec.get("schedulerName"),
                behind_schedulers=tuple(behind),
                plans_ahead=bool(self._flag("--plan-ahead")),
            )
        return check_config(self._config, setting)

    async def teams(self) -> list[Finding]:
        """After `scheduler_config`, which reads the release's."""
        installed = Installation()
        if config := self._config:
            built_in = self._flag("--scheduler-name") + self._flag("--rescue-scheduler")
            installed = Installation([*config.scheduler_names, *built_in], config.entry(self._service))
        if self._release:
            reclaims = "teams" in " ".join(self._flag("--evict-for"))
            installed = installed._replace(reclaims=reclaims, other_releases=self._release.others)
        return check_teams(self._engine, installed)

    async def certificates(self) -> list[Finding]:
        if root := self._given.certs:
            ends = {
                end: {n: read_file(root / end / n, _MAX_FILE_MIB) for n in FILES}
                for end in ("server", "client")
            }
        else:
            release = self._installed("--certs")
            holders = {"server": release.extender, "client": release.scheduler}
            ends = {end: await release.files(holder, "tls") for end, holder in holders.items() if holder}
        entry = self._config.entry(self._service) if self._config else None
        expected = Expected(entry.host if entry else None, self._flag("--client-name"))
        return check_certificates(ends, expected, datetime.now(UTC))

    async def calls(self) -> list[Finding]:
        if self._given.ops_url:
            return calls.check_url(self._given.ops_url)
        release = self._installed("--ops-url")
        if self._flag("--scheduler-name") and not release.scheduler and not self._config:
            raise Unchecked(
                "only the built-in scheduler is installed, which makes no calls", "give --ops-url"
            )
        return await calls.check_pods(release)

    @property
    def has_teams(self) -> bool:
        return bool(self._engine.policy.teams)

    @property
    def _service(self) -> str:
        return self._release.name if self._release else Setting().service

    def _installed(self, alternative: str) -> Release:
        if not self._release:
            raise Unchecked(self._no_release, f"give {alternative}")
        return self._release

    def _flag(self, name: str) -> list[str]:
        if name == "--shared-gpus" and self._given.shared_gpus:
            return [""]
        return self._release.flag(name) if self._release else []

    def _index_hard_rules(self, kind: MirroredKind, raw: Json) -> None:
        if kind is PODS:
            pod_info = read_pod_info(raw, self._engine.policy)
            if pod_info.annotations.constrains_cards or any(each.rule.hard for each in pod_info.spread_rules):
                self._with_hard_rules.append(pod_info.pod.full_name)
