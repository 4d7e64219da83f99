"""The `top` command."""

import asyncio
import contextlib
import logging
from typing import NamedTuple

from rich.console import Group
from rich.live import Live

from extender.cli.gpu_map_view import render
from extender.cli.installed import given_settings, with_installed
from extender.cli.options import Format, Source
from extender.cli.sources import look
from extender.cli.teams_view import render_teams
from extender.cli.terminal import console, plain, print_data, show
from extender.cli.waiting_jobs_view import render_jobs
from extender.inspection.following import follow
from extender.inspection.pending import Pending
from extender.kube.read_once import connected
from extender.model.errors import InvalidInput
from extender.placement.engine import Engine
from extender.placement.queueing.preview import hold_as_a_server_would, statuses_of
from extender.placement.queueing.status import JobStatus
from extender.placement.steps import complete
from extender.placement.survey.gpu_map import Appetite, Model, map_gpus
from extender.placement.teams.standing import Standing, standings

_STALE = "The API server has gone quiet: this may be out of date."


class View(NamedTuple):
    appetite: Appetite
    every_row: bool
    namespace: str  # of the waiting jobs; empty for all
    form: Format

    def survey(self, engine: Engine, pending: Pending) -> tuple[list[Model], list[Standing], list[JobStatus]]:
        waiting = pending.read(engine.policy)
        hold_as_a_server_would(engine, waiting)
        teams = complete(standings(engine, (each.pod for each in waiting)))
        jobs = [
            status for job, status in statuses_of(engine, waiting) if self.namespace in ("", job.owner[0])
        ]
        return map_gpus(engine, self.appetite), teams, jobs

    def frame(self, engine: Engine, pending: Pending, stale: bool) -> Group:
        models, teams, jobs = self.survey(engine, pending)
        warning = [plain(_STALE, "bold red")] if stale else []
        return Group(
            *warning,
            *render(models, self.every_row, console().encoding),
            *render_teams(teams, self.every_row),
            *render_jobs(jobs, self.every_row),
        )

    def print(self, engine: Engine, pending: Pending, stale: bool = False, one_of_many: bool = False) -> None:
        if self.form == "text":
            show(self.frame(engine, pending, stale), *[""] * one_of_many)
            return
        models, teams, jobs = self.survey(engine, pending)
        shown = {"stale": stale, "models": models, "waitingJobs": jobs}
        print_data(shown | ({"teams": teams} if teams else {}), self.form, one_of_many)


def show_gpus(source: Source, view: View, watch: bool) -> None:
    if not watch:
        engine, pending, *_ = look(source)
        view.print(engine, pending)
    elif source.snapshot:
        raise InvalidInput("--watch needs a live cluster, not --snapshot")
    else:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(_watch(source, view))


async def _watch(source: Source, view: View) -> None:
    given = given_settings(source)
    async with connected(source.kubeconfig, context=source.context) as client:
        engine, pending = (await with_installed(given, source, client)).engine_and_pending()
        logging.disable()  # retries would scribble over the map, which says so itself when it is stale
        if view.form != "text" or not console().is_terminal:
            await follow(client, engine.cluster, lambda stale: view.print(engine, pending, stale, True))
            return
        with Live("Reading the cluster...", console=console(), screen=True, refresh_per_second=1) as live:
            await follow(
                client,
                engine.cluster,
                lambda stale: live.update(view.frame(engine, pending, stale), refresh=True),
            )
