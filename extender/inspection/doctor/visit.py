"""Runs every check on what the flags give, or else on what the chart installed."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, AsyncExitStack, suppress
from datetime import UTC, datetime

from extender.cluster.state import Cluster
from extender.inspection.doctor import calls, leaders, rights
from extender.inspection.doctor.certificates import FILES, Expected, check_certificates
from extender.inspection.doctor.findings import Finding, Unchecked
from extender.inspection.doctor.given import Given
from extender.inspection.doctor.gpu_labels import check_gpu_labels
from extender.inspection.doctor.pods import check_errors, check_pods
from extender.inspection.doctor.scheduler_config import Setting, check_config, not_loaded
from extender.inspection.doctor.scheduler_file.config import ExtenderEntry
from extender.inspection.doctor.scheduler_file.sources import (
    MAX_FILE_MIB,
    SchedulerFile,
    given_file,
    installed_file,
)
from extender.inspection.doctor.teams import Installation, check_teams
from extender.inspection.doctor.webhook import check_webhook
from extender.inspection.pending import Pending
from extender.inspection.release import Release, find_release, why_pool_is_empty
from extender.kube.api import ApiError, NotFound
from extender.kube.client import KubeClient
from extender.kube.kinds import PODS, MirroredKind
from extender.kube.read_once import connected, read_cluster
from extender.kube.snapshot import Snapshot
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json, read_file
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.model.selectors import selector_from_text
from extender.placement.engine import Engine


async def examine(
    given: Given, progress: Callable[[Cluster], AbstractContextManager[None]]
) -> dict[str, list[Finding]]:
    visit = _Visit(given)
    async with AsyncExitStack() as stack:
        if not given.snapshot:
            await visit.find_release(
                await stack.enter_async_context(connected(given.kubeconfig, context=given.context))
            )
        with progress(visit.engine.cluster):
            await visit.read_cluster()
        # In this order: the later ones use the configuration that `scheduler_config` has read.
        checks = {
            "installation": visit.installation,
            "scheduler-config": visit.scheduler_config,
            "scheduler": visit.scheduler,
            "service": visit.service,
            "rbac": visit.rights,
            "certificates": visit.certificates,
            "calls": visit.calls,
            "webhook": visit.webhook,
            "gpu-labels": visit.gpu_labels,
            "pods": visit.pods,
            "teams": visit.teams,
        }
        return {name: found for name, check in checks.items() if (found := await _concluded(check))}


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
    """A check that finds nothing does not apply, and is left out of the report."""

    def __init__(self, given: Given) -> None:
        self.engine = Engine(Cluster(shared_gpus=given.shared_gpus), given.policy or Policy(), offline=True)
        self._given = given
        self._client: KubeClient | None = None
        self._release: Release | None = None
        self._no_release = "a snapshot does not show this"
        self._installation: list[Finding] = []
        self._with_hard_rules: list[str] = []
        self._file = SchedulerFile(None)
        self._pending = Pending()

    async def find_release(self, client: KubeClient) -> None:
        self._client, given = client, self._given
        try:
            self._release = release = await find_release(client, given.namespace, given.release)
        except ApiError as error:
            self._no_release = f"cannot look for the chart: {error}"
            if given.release:
                raise InvalidInput(self._no_release) from None
            self._installation = [
                Finding("unchecked", self._no_release, "give --namespace, or use an admin's kubeconfig")
            ]
            return
        if not release:
            self._no_release = "no release of the chart was found"
            mend = "install the chart; without the chart, give --scheduler-config and --ops-url"
            text = f"kube-extender is not installed in {given.namespace or 'this cluster'}"
            self._installation = [] if given.describes_an_installation else [Finding("fault", text, mend)]
            return
        self._installation = await self._adopt(release)

    async def _adopt(self, release: Release) -> list[Finding]:
        try:
            pool = selector_from_text(release.extender.last("--node-selector"))
            self.engine.cluster = Cluster(pool, shared_gpus=bool(self._flag("--shared-gpus")))
            self.engine.policy = self._given.policy or await release.policy()
        except (NotFound, InvalidInput) as error:
            text = (
                f"the policy or a flag was not read, and a new pod of the extender would not start: {error}"
            )
            return [Finding("fault", text, "mend the chart's values, and run `helm upgrade`")]
        except ApiError as error:
            text = f"the policy was not read, so the defaults were assumed: {error}"
            return [Finding("unchecked", text, "give --config")]
        if (enforcement := self.engine.policy.enforcement) != "active":
            text = f"release {release} has enforcement: {enforcement}, so it changes no placement"
            return [Finding("warning", text, "set policy.enforcement=active when you are ready")]
        return [Finding("ok", f"release {release}")]

    async def read_cluster(self) -> None:
        self.engine.cluster.pending.append(self._pending)
        if self._client:
            await read_cluster(self._client, self.engine.cluster, self._index_hard_rules)
        elif self._given.snapshot:
            Snapshot(self._given.snapshot, self.engine.cluster, self._index_hard_rules)

    async def installation(self) -> list[Finding]:
        return self._installation

    async def scheduler_config(self) -> list[Finding]:
        if path := self._given.scheduler_config:
            self._file = given_file(path, await self._cluster_version())
        elif scheduler := self._installed("--scheduler-config").scheduler:
            self._file = await installed_file(scheduler)
        else:
            raise Unchecked("the release runs no kube-scheduler", "give --scheduler-config")
        if not self._file.config:
            return [not_loaded(self._file.problem)]
        setting = Setting(
            self._service,
            shared_gpus=self.engine.cluster.shared_gpus,
            pods_with_hard_rules=tuple(self._with_hard_rules),
            policy=self.engine.policy,
            surroundings=self._file.surroundings,
        )
        if self._release:
            setting = setting._replace(
                own_scheduler=self._release.extender.pod_spec.get("schedulerName"),
                behind_schedulers=tuple(self._release.behind_schedulers),
                plans_ahead=bool(self._flag("--plan-ahead")),
            )
        return check_config(self._file.config, setting)

    async def scheduler(self) -> list[Finding]:
        ours = self._release.scheduler if self._release and not self._given.scheduler_config else None
        if self._client and (ours or self._file.config):
            return await leaders.check_scheduler(self._client, self._file.config, ours)
        if self._release and not (self._flag("--behind-scheduler") or self._flag("--scheduler-name")):
            text = "the release has no scheduler of its own, and names none that calls it"
            return [Finding("warning", text, "turn on scheduler.enabled, or set behindSchedulers")]
        return []

    async def service(self) -> list[Finding]:
        return await leaders.check_service(self._release.extender, self._entry) if self._release else []

    async def rights(self) -> list[Finding]:
        if not (client := self._client):
            raise Unchecked(self._no_release, "run against the live cluster")
        if self._given.service_account:
            namespace, _, account = self._given.service_account.partition("/")
        else:
            extender = self._installed("--service-account").extender
            namespace, account = extender.namespace, extender.account
        needed = rights.needed_rights(self._flag, self.engine.policy, namespace)
        found = await rights.check_rights(client, namespace, account, needed)
        if release := self._release:
            namespace, config = release.extender.namespace, self._file.config
            if scheduler := release.scheduler:
                lease = config.leader_election.lease if config and not self._given.scheduler_config else None
                found += await rights.check_rights(
                    client, namespace, scheduler.account, rights.scheduler_rights(lease)
                )
            if rebalancer := await release.rebalancer():
                wanted = rights.rebalancer_rights(rebalancer.flag, namespace)
                found += await rights.check_rights(client, namespace, rebalancer.account, wanted)
        return found

    async def certificates(self) -> list[Finding]:
        if root := self._given.certs:
            ends = {
                end: {n: read_file(root / end / n, MAX_FILE_MIB) for n in FILES}
                for end in ("server", "client")
            }
        else:
            release = self._installed("--certs")
            holders = {"server": release.extender, "client": release.scheduler}
            ends = {end: await holder.files("tls") for end, holder in holders.items() if holder}
        expected = Expected(self._entry.host if self._entry else None, self._flag("--client-name"))
        return check_certificates(ends, expected, datetime.now(UTC))

    async def calls(self) -> list[Finding]:
        if self._given.ops_url:
            return calls.check_url(self._given.ops_url)
        release = self._installed("--ops-url")
        if self._flag("--scheduler-name") and not release.scheduler and not self._file.config:
            raise Unchecked(
                "only the built-in scheduler is installed, which makes no calls", "give --ops-url"
            )
        return await calls.check_replicas(release.extender)

    async def webhook(self) -> list[Finding]:
        if self._release and self._flag("--webhook-port"):
            return await check_webhook(self._release.extender, self.engine.cluster)
        return []

    async def gpu_labels(self) -> list[Finding]:
        if why := why_pool_is_empty(self.engine.cluster.nodes):
            return [Finding("fault", f"{why}, so no pod can be placed", "mend nodePool, or label the nodes")]
        return check_gpu_labels(self.engine)

    async def pods(self) -> list[Finding]:
        if not (ours := self._schedulers):
            return []
        errors = check_errors(self.engine.cluster, self._pending, ours)
        return [*errors, *check_pods(self.engine, ours, is_live=bool(self._client))]

    async def teams(self) -> list[Finding]:
        installed = Installation(self._schedulers or None, self._entry)
        if self._release:
            reclaims = "teams" in " ".join(self._flag("--evict-for"))
            installed = installed._replace(reclaims=reclaims, other_releases=self._release.others)
        return check_teams(self.engine, installed)

    @property
    def _schedulers(self) -> list[str]:
        """The schedulerNames that apply our rules, as far as they are known."""
        configured = self._file.config.scheduler_names if self._file.config else []
        installed = self._release.schedulers if self._release else []
        return list(dict.fromkeys([*configured, *installed]))

    @property
    def _service(self) -> str:
        return self._release.extender.name if self._release else Setting().service

    @property
    def _entry(self) -> ExtenderEntry | None:
        return self._file.config.entry(self._service) if self._file.config else None

    async def _cluster_version(self) -> str:
        with suppress(ApiError):
            return str((await self._client.get("/version"))["gitVersion"]) if self._client else ""
        return ""

    def _installed(self, alternative: str) -> Release:
        if not self._release:
            raise Unchecked(self._no_release, f"give {alternative}")
        return self._release

    def _flag(self, name: str) -> list[str]:
        if name == "--shared-gpus" and self._given.shared_gpus:
            return [""]
        return self._release.extender.flag(name) if self._release else []

    def _index_hard_rules(self, kind: MirroredKind, raw: Json) -> None:
        if kind is PODS:
            pod_info = read_pod_info(raw, self.engine.policy)
            if pod_info.annotations.constrains_cards or any(each.rule.hard for each in pod_info.spread_rules):
                self._with_hard_rules.append(pod_info.pod.full_name)
