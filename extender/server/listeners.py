"""The ports, on one event loop."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from fastapi import FastAPI

from extender.model.errors import InvalidInput
from extender.server.connections import Connection
from extender.server.limits import Limits, within_file_limit
from extender.server.roster import Roster
from extender.server.tls import ServerTls

# Longer than a bind, and a third of the 30 s that the kubelet gives a pod to stop.
_DRAIN_SECONDS = 10
# Few, so that a new client has many turns of the event loop to send its request before a flood evicts it.
_ACCEPTS_PER_TURN = 16
_NO_BODIES = Limits()


class _Server(uvicorn.Server):
    """Accepts connections itself. The event loop would take any number, and hide those in a handshake."""

    def __init__(
        self, config: uvicorn.Config, listener: socket.socket, tls: ServerTls | None, limits: Limits
    ) -> None:
        super().__init__(config)
        self._listener = listener
        self._tls = tls
        self._roster = Roster(limits, listener.getsockname()[1])
        self._loop = asyncio.get_running_loop()
        self._handshakes: set[asyncio.Task[None]] = set()
        self._accepting = False

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command owns the signals, since it stops more than one server

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls this ten times a second."""
        if counter % 10 == 0:
            self._roster.close_overdue()
        if not self._accepting:
            self._accepting = True
            self._loop.add_reader(self._listener, self._accept)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stop_accepting()
        self._listener.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        # uvicorn would also wait for idle TLS peers to say goodbye, which pooled clients never do.
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=_DRAIN_SECONDS)
        await asyncio.sleep(0.1)  # for the last replies to leave their buffers
        self._roster.close_all()
        await asyncio.gather(*self._handshakes)

    def _accept(self) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            if self._roster.full:
                self._pause("every connection is in use")
                return
            try:
                peer, _ = self._listener.accept()
            except BlockingIOError:
                return
            except OSError as error:  # such as no file descriptor left
                self._pause(str(error))
                return
            names = self._tls.client_names if self._tls else ()
            self._roster.admit(connection := Connection(self, peer, self._roster, names))
            self._handshakes.add(task := self._loop.create_task(self._set_up(connection, peer)))
            task.add_done_callback(self._handshakes.discard)

    async def _set_up(self, connection: Connection, peer: socket.socket) -> None:
        context = self._tls.listening if self._tls else None
        try:
            await self._loop.connect_accepted_socket(lambda: connection, peer, ssl=context)
        except OSError:  # the handshake failed, so the connection is never told that it is lost
            connection.forget()

    def _pause(self, cause: str) -> None:
        """Until the next tick. Newcomers wait in the kernel's queue meanwhile."""
        self._roster.warn("new connections have to wait", error=cause)
        self._stop_accepting()

    def _stop_accepting(self) -> None:
        self._accepting = False
        self._loop.remove_reader(self._listener)


@contextlib.asynccontextmanager
async def listening(
    app: FastAPI, host: str, port: int, tls: ServerTls | None = None, limits: Limits = _NO_BODIES
) -> AsyncIterator[int]:
    """Serves for the length of the block and gives the port. Calls under way are finished on leaving."""
    config = uvicorn.Config(
        app,
        http=Connection,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    with _bound_socket(host, port) as listener:
        listener.setblocking(False)
        server = _Server(config, listener, tls, within_file_limit(limits))
        serving = asyncio.create_task(server.serve(sockets=[]))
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
    try:  # a backlog as long as the limit on connections lets a burst wait in the kernel
        return socket.create_server((address, port), family=family, backlog=2048, dualstack_ipv6=dual_stack)
    except OSError as error:
        raise InvalidInput(f"cannot listen on {host} port {port}: {error.strerror}") from None
