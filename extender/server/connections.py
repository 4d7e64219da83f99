"""What we add to uvicorn's handling of a connection."""

import asyncio
import logging
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

log = logging.getLogger(__name__)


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


def protocol_for(client_names: tuple[str, ...] = ()) -> type[HttpToolsProtocol]:
    class Connection(HttpToolsProtocol):
        refused = False

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(cast(asyncio.Transport, _Corked(transport)))
            # uvicorn hides the client certificate from the app, so names are checked here.
            if client_names and not (names := _common_names(transport)).intersection(client_names):
                log.warning("refused a client not in --client-name", extra={"names": sorted(names)})
                self.refused = True
                transport.abort()

        def data_received(self, data: bytes) -> None:
            if not self.refused:
                super().data_received(data)

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            # It refers back to us, and the cycle would keep TLS buffers until the next collection.
            self.cycle = None  # type: ignore[assignment]

    return Connection


def _common_names(transport: asyncio.Transport) -> set[str]:
    subject = transport.get_extra_info("peercert")["subject"]
    return {value for part in subject for key, value in part if key == "commonName"}
