"""The `ui` command."""

import asyncio
import logging
import tempfile
import threading
import webbrowser
from functools import partial
from pathlib import Path

import orjson
import typer
import uvloop

from extender.cli.background import Loop, in_background, until_signalled
from extender.cli.installed import Settings, follow_policy, given_settings, with_installed
from extender.cli.options import Source
from extender.cli.progress import reading
from extender.cli.terminal import warn
from extender.inspection.following import display_cache
from extender.kube.cache import FixedCache
from extender.kube.read_once import connected
from extender.kube.snapshot import Snapshot
from extender.server.listeners import listening
from extender.ui import sample
from extender.ui.app import UI_LIMITS, create_ui_app
from extender.ui.outlook import Outlook


def show_cluster(source: Source, port: int, opens: bool) -> None:
    given = given_settings(source)
    if source.snapshot:
        uvloop.run(_serve(_of_snapshot(source.snapshot, given), [], port, opens))
    else:
        uvloop.run(_serve_live(source, given, port, opens))


def show_sample(port: int, opens: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch) / "A sample cluster").write_bytes(orjson.dumps(sample.objects()))
        outlook = _of_snapshot(path, Settings(sample.POLICY))
    uvloop.run(_serve(outlook, [], port, opens))


def _of_snapshot(path: Path, settings: Settings) -> Outlook:
    engine, pending = settings.engine_and_pending()
    with reading(engine.cluster):
        return Outlook(path.name, engine, pending, Snapshot(path, engine.cluster), FixedCache())


async def _serve_live(source: Source, given: Settings, port: int, opens: bool) -> None:
    async with connected(source.kubeconfig, context=source.context) as client:
        doubts: list[str] = []
        settings = await with_installed(given, source, client, doubts.append)
        for each in doubts:
            warn(each)
        logging.getLogger("extender.kube").setLevel(logging.ERROR)  # the pages say what cannot be read
        engine, pending = settings.engine_and_pending()
        cache = await display_cache(client, engine.cluster)
        loops: list[Loop] = [cache.run]
        if settings.release and not source.config:
            loops.append(partial(follow_policy, engine, settings.release))
        outlook = Outlook(
            client.context_name, engine, pending, client, cache, client, settings.schedulers, doubts
        )
        await _serve(outlook, loops, port, opens)


async def _serve(outlook: Outlook, loops: list[Loop], port: int, opens: bool) -> None:
    async with (
        until_signalled(),
        in_background(loops, outlook.client.close if outlook.client else None),
        listening(create_ui_app(outlook), "127.0.0.1", port, None, UI_LIMITS) as bound,
    ):
        typer.echo(f"Open {(url := f'http://127.0.0.1:{bound}/')} in a browser. Ctrl-C stops it.")
        if opens:  # in a thread, since some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        await asyncio.Event().wait()
