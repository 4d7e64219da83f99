"""The two ports, on one event loop."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator
from typing import Any

import uvicorn
from fastapi import FastAPI

from extender.model.errors import InvalidInput
from extender.server.connections import protocol_for
from extender.server.tls import ServerTls

# Longer than the 90 s for which Go keeps an idle connection, so that the client always closes first.
KEEP_ALIVE_SECONDS = 120
_DRAIN_SECONDS = 10


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command owns the signals, since it stops more than one server

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        # uvicorn would also wait for idle TLS peers to say goodbye, which pooled clients never do.
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=_DRAIN_SECONDS)
        await asyncio.sleep(0.1)  # for the last replies to leave their buffers
        for connection in list(self.server_state.connections):
            connection.transport.abort()


@contextlib.asynccontextmanager
async def listening(app: FastAPI, host: str, port: int, tls: ServerTls | None = None) -> AsyncIterator[int]:
    """Serves for the length of the block and gives the port. Calls under way are finished on leaving."""
    options: dict[str, Any] = {}
    if tls:
        options = {"ssl_context_factory": lambda *_: tls.listening}
    config = uvicorn.Config(
        app,
        http=protocol_for(tls.settings.client_names if tls else ()),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        **options,
    )
    with _bound_socket(host, port) as listener:
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await serving


def _bound_socket(host: str, port: int) -> socket.socket:
    # "::" means every address, also on a node where IPv6 is off.
    dual_stack = host == "::" and socket.has_dualstack_ipv6()
    address = "0.0.0.0" if host == "::" and not dual_stack else host
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family, backlog=2048, dualstack_ipv6=dual_stack)
    except OSError as error:
        raise InvalidInput(f"cannot listen on {host} port {port}: {error.strerror}") from None
