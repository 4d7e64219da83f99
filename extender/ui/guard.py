"""Keeps other web sites out. Any page in a browser can reach loopback, and we hold the user's credentials."""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

_LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With `no-referrer`, a browser would send our own forms with the Origin `null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """The Host shows a name that was rebound to loopback, and the Origin a call from another site."""
    host, port = request.headers.get("host", "").lower(), request.scope["server"][1]
    hosts = [f"{name}:{port}" for name in _LOOPBACK_NAMES] + list(_LOOPBACK_NAMES if port == 80 else ())
    if host in hosts and request.headers.get("origin", f"http://{host}") == f"http://{host}":
        response = await answer(request)
    else:
        response = PlainTextResponse(f"Open http://{hosts[0]}/ instead.\n", 403)
    response.headers.update(_HEADERS)
    return response
