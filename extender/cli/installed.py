"""The settings by which a tool judges: those of its flags, and else those of the installed release."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NamedTuple

import typer

from extender.cli.background import until_signalled
from extender.cli.options import Source
from extender.cli.terminal import warn
from extender.cluster.state import Cluster
from extender.inspection.pending import Pending
from extender.inspection.release import Release, SeveralReleases, find_release
from extender.kube.api import ApiError, Forbidden
from extender.kube.client import KubeClient
from extender.kube.read_once import connected
from extender.model.errors import InvalidInput, located
from extender.model.policy import Policy
from extender.model.selectors import Selector, selector_from_text
from extender.placement.engine import Engine
from extender.placement.plugin_host import load_plugin, load_policy

_DEFAULTS = "so the default policy is used; give --config, or --no-release to say that this is meant"
_POLICY_SECONDS = 10


class Settings(NamedTuple):
    policy: Policy
    shared_gpus: bool = False
    pool: Selector = ()
    release: Release | None = None

    @property
    def schedulers(self) -> list[str]:
        return self.release.schedulers if self.release else []

    def engine(self) -> Engine:
        return Engine(Cluster(self.pool, shared_gpus=self.shared_gpus), self.policy, offline=True)

    def engine_and_pending(self) -> tuple[Engine, Pending]:
        engine, pending = self.engine(), Pending()
        engine.cluster.pending.append(pending)
        return engine, pending


def given_settings(source: Source) -> Settings:
    return Settings(load_policy(source.config) if source.config else Policy(), source.shared_gpus)


def settings_of(source: Source) -> Settings:
    """For a command that needs them before it reads the cluster."""
    given = given_settings(source)

    async def installed() -> Settings:
        async with until_signalled(), connected(source.kubeconfig, context=source.context) as client:
            return await with_installed(given, source, client)
        raise typer.Exit(1)

    return given if source.snapshot or source.no_release else asyncio.run(installed())


async def with_installed(
    given: Settings, source: Source, client: KubeClient, doubt: Callable[[str], None] = warn
) -> Settings:
    """A release that cannot be found or read is no reason to give no answer. `doubt` is told of that."""
    if source.no_release or not (release := await _release(source, client, doubt)):
        return given
    pool = release.extender.last("--node-selector")
    policy = given.policy if source.config else await _policy(release, doubt)
    taken = "flags" if source.config or policy is None else "policy and flags"
    warn(f"using the {taken} of release {release}" + (f", whose nodes are {pool}" if pool else ""), "note")
    with located(f"release {release}: --node-selector"):
        selector = selector_from_text(pool)
    shares = given.shared_gpus or bool(release.extender.flag("--shared-gpus"))
    return Settings(policy or given.policy, shares, selector, release)


async def follow_policy(engine: Engine, release: Release) -> None:
    """For a command that stays open. The last good policy stands, as in the server."""
    while True:
        await asyncio.sleep(_POLICY_SECONDS)
        with contextlib.suppress(ApiError, InvalidInput):
            policy = (await release.policy()).model_copy(update={"plugins": engine.policy.plugins})
            if policy != engine.policy:
                engine.policy = policy


async def _release(source: Source, client: KubeClient, doubt: Callable[[str], None]) -> Release | None:
    try:
        return await find_release(client, name=source.release)
    except SeveralReleases as error:
        if source.release:
            raise
        doubt(f"{error}. Until then, no release's policy or flags are used")
    except ApiError as error:
        if source.release:
            raise InvalidInput(f"cannot look for the release: {error}") from None
        # Any other fault will stop the reading of nodes too, with a better message.
        if isinstance(error, Forbidden) and "deployments" in str(error) and not source.config:
            doubt(f"you may not list Deployments to find the installed release, {_DEFAULTS}")
    return None


async def _policy(release: Release, doubt: Callable[[str], None]) -> Policy | None:
    try:
        policy = await release.policy()
    except (ApiError, InvalidInput) as error:
        doubt(f"cannot read the policy of release {release} ({error}), {_DEFAULTS}")
        return None
    return policy.model_copy(update={"plugins": tuple(filter(_is_at_hand, policy.plugins))})


def _is_at_hand(plugin: str) -> bool:
    try:
        load_plugin(plugin)
    except InvalidInput as error:
        warn(f"{error}. The release uses it, so its verdicts may differ from these")
        return False
    return True
