"""What we add to uvicorn's handling of a connection."""

import asyncio
import contextlib
import socket
from typing import Any, cast

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from extender.server.limits import MAX_HEAD_BYTES, MAX_HEADERS
from extender.server.roster import Roster

# The size line and line ends around one piece of a chunked body, which must not count as head.
_CHUNK_FRAMING_BYTES = 16


class _Corked:
    """Sends a reply's head and body together. Apart, they cost both sides a second record and wake-up."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        elif data.startswith(b"HTTP/1.1 200 ") and data.endswith(b"\r\n\r\n"):
            self._head = data
            asyncio.get_running_loop().call_soon(self._flush)  # in case no body follows
            return
        self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self._transport.is_closing():
            self.write(b"")


class _Pipelined(Exception):
    """Stops the parser at a request that did not wait for the last reply."""


class Connection(HttpToolsProtocol):
    """Exists from the accept, so that the roster also knows those that never finish a TLS handshake."""

    def __init__(
        self, server: uvicorn.Server, peer: socket.socket, roster: Roster, client_names: tuple[str, ...]
    ) -> None:
        super().__init__(server.config, server.server_state, {})
        self._peer = peer
        self._roster = roster
        self._client_names = client_names
        self._ignores_input = False
        self._awaits_reply = False
        self._head_bytes = 0  # all that is not body, so trailers and blank lines too

    def abort(self) -> None:
        self._ignores_input = True
        if self.transport:
            self.transport.abort()
        else:
            # The event loop owns the socket during the handshake, and closes it when it sees this.
            with contextlib.suppress(OSError):
                self._peer.shutdown(socket.SHUT_RDWR)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Corked(transport)))
        self._roster.heard_from(self)
        if self not in self._roster:
            self.abort()
        # uvicorn hides the client certificate from the app, so names are checked here.
        elif self._client_names and (names := _common_names(transport)).isdisjoint(self._client_names):
            self._roster.warn("refused a client not in --client-name", names=sorted(names))
            self._roster.close(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.forget()

    def forget(self) -> None:
        self._roster.discard(self)
        # They refer back to us, and the cycle would keep TLS buffers until the next collection.
        self.cycle = self.parser = None  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        """Replaces uvicorn's, which takes a head of any size and logs every bad request."""
        if self._ignores_input:
            return
        self._roster.heard_from(self)
        self._head_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            pass  # it is answered as an ordinary request
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, _Pipelined):
                self._close_after_reply()
            else:
                self._refuse("not valid HTTP")
            return
        if self._head_bytes > MAX_HEAD_BYTES or len(self.headers or ()) > MAX_HEADERS:
            self._refuse("too large")

    def on_message_begin(self) -> None:
        # uvicorn would queue any number of requests, and none of our callers pipelines.
        if self._awaits_reply or self.transport.get_write_buffer_size():
            raise _Pipelined
        super().on_message_begin()
        self._roster.request_began(self)

    def on_body(self, body: bytes) -> None:
        # On a port that takes no bodies they are dropped, and count as head.
        if self._roster.limits.body_bytes:
            self._head_bytes = max(0, self._head_bytes - len(body) - _CHUNK_FRAMING_BYTES)
            super().on_body(body)
            self._roster.body_grew(self, len(body))

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._roster.request_ended(self)
        self._awaits_reply = True
        if self.cycle.response_complete:  # a 404 does not wait for the body
            self._end_exchange()

    def on_response_complete(self) -> None:
        """Replaces uvicorn's, whose idle timer would cost each request time and outlive a reset."""
        self.flow.resume_reading()
        self.cycle.body.clear()  # what the app did not read
        if self._awaits_reply:
            self._end_exchange()

    def _end_exchange(self) -> None:
        self._awaits_reply, self._head_bytes = False, 0
        self._roster.answered(self)

    def _close_after_reply(self) -> None:
        self._ignores_input = True
        self.shutdown()

    def _refuse(self, problem: str) -> None:
        self._ignores_input = True
        self._roster.warn(f"refused a request that is {problem}")
        if self.cycle:
            self.cycle.disconnected = True  # its head may be whole, but the app must not act or reply
        self.send_400_response(f"the request is {problem}")
        # A TLS peer can draw the closing out. It must not hold its head or count as busy meanwhile.
        if self.headers:
            self.headers.clear()
        if self._awaits_reply:
            self._end_exchange()


def _common_names(transport: asyncio.Transport) -> set[str]:
    subject = transport.get_extra_info("peercert")["subject"]
    return {value for part in subject for key, value in part if key == "commonName"}
