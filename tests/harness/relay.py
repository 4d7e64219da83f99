"""An HTTPS server on a thread of its own, so that blocking test code can stand next to it."""

import asyncio
import threading

import aiohttp
from aiohttp import web

from tests.harness.process import LOOPBACK, free_port


class Relay:
    """A context manager. Subclasses answer requests in `handle` and pass them on through `upstream`."""

    def __init__(self, server_tls, upstream_url, upstream_tls):
        self._port = free_port()
        self.url = f"https://{LOOPBACK}:{self._port}"
        self._server_tls = server_tls
        self._upstream_url = upstream_url
        self._upstream_tls = upstream_tls

    async def handle(self, request):
        raise NotImplementedError

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self._open())
        return self

    def __exit__(self, *_):
        self.run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(10)
        self._loop.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _open(self):
        self.upstream = aiohttp.ClientSession(
            self._upstream_url,
            connector=aiohttp.TCPConnector(ssl=self._upstream_tls, limit=0),
            timeout=aiohttp.ClientTimeout(),
        )
        app = web.Application(client_max_size=1 << 30)
        app.router.add_route("*", "/{path:.*}", self.handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self._port, ssl_context=self._server_tls).start()

    async def _close(self):
        await self.upstream.close()
        await self._runner.cleanup()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:  # such as a delayed write
            task.cancel()
        # TLS connections need a few more turns of the loop to release their sockets.
        await asyncio.sleep(0.1)
