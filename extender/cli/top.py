"""The `top` command."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

from rich.console import Group
from rich.live import Live

from extender.cli.gpu_map_view import render
from extender.cli.options import Source
from extender.cli.sources import Pending, look, offline_engine
from extender.cli.teams_view import render_teams
from extender.cli.terminal import console, plain, print_json, show
from extender.cli.waiting_jobs_view import render_jobs
from extender.inspection.following import follow
from extender.inspection.gpu_map import Appetite, Model, map_gpus
from extender.model.errors import InvalidInput
from extender.model.parsing.quantity import amount_of
from extender.placement.engine import Engine
from extender.placement.queueing.preview import hold_as_a_server_would, statuses_of
from extender.placement.queueing.status import JobStatus
from extender.placement.steps import complete
from extender.placement.teams.standing import Standing, standings

_STALE = "The API server has gone quiet: this may be out of date."


def show_gpus(source: Source, watch: bool, every_node: bool, cpu: str, memory: str, as_json: bool) -> None:
    engine = offline_engine(source.config, source.shared_gpus)
    appetite = Appetite(amount_of("cpu", cpu), amount_of("memory", memory))

    engine.cluster.pending.append(pending := Pending())

    def survey() -> tuple[list[Model], list[Standing], list[JobStatus]]:
        waiting = pending.read(engine.policy)
        hold_as_a_server_would(engine, waiting)
        teams = complete(standings(engine, (each.pod for each in waiting)))
        return map_gpus(engine, appetite), teams, [status for _, status in statuses_of(engine, waiting)]

    def frame(stale: bool) -> Group:
        models, teams, jobs = survey()
        warning = [plain(_STALE, "bold red")] if stale else []
        return Group(
            *warning,
            *render(models, every_node, console().encoding),
            *render_teams(teams, every_node),
            *render_jobs(jobs, every_node),
        )

    def print_frame(stale: bool) -> None:
        if as_json:
            models, teams, jobs = survey()
            shown = {"stale": stale, "models": models, "waitingJobs": jobs}
            print_json(shown | ({"teams": teams} if teams else {}), None if watch else 2)
        else:
            show(frame(stale), *[""] * watch)

    if not watch:
        look(engine.cluster, source)
        print_frame(stale=False)
    elif source.snapshot:
        raise InvalidInput("--watch needs a live cluster, not --snapshot")
    elif as_json or not console().is_terminal:
        _watch(engine, source.kubeconfig, print_frame)
    else:
        with Live("Reading the cluster...", console=console(), screen=True, refresh_per_second=1) as live:
            _watch(engine, source.kubeconfig, lambda stale: live.update(frame(stale), refresh=True))


def _watch(engine: Engine, kubeconfig: Path | None, draw: Callable[[bool], None]) -> None:
    logging.disable()  # retries would scribble over the map, which says so itself when it is stale
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(follow(kubeconfig, engine.cluster, draw))
