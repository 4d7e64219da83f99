"""The routes of the web view."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import parse_qsl

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from extender import __version__
from extender.kube.api import ApiError, Forbidden
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import MIB
from extender.server.bodies import TooLarge, read_body
from extender.server.limits import Limits
from extender.ui.guard import guard
from extender.ui.outlook import Outlook
from extender.ui.pages.fleet import fleet
from extender.ui.pages.node import node
from extender.ui.pages.pod import pod
from extender.ui.pages.teams import teams
from extender.ui.pages.waiting import waiting
from extender.ui.pages.what_if import MAX_MANIFEST_MIB, TOO_LARGE, what_if
from extender.ui.rendering import environment

log = logging.getLogger(__name__)

_MAX_FORM_BYTES = 3 * MAX_MANIFEST_MIB * MIB  # a form writes a space or a colon as up to three bytes
UI_LIMITS = Limits(body_bytes=4 * _MAX_FORM_BYTES)
_Shown = Mapping[str, object]


class _Site:
    """Handlers are coroutines, so they run between two changes of the cluster and never beside one."""

    def __init__(self, outlook: Outlook) -> None:
        self._outlook = outlook
        self._templates = environment()

    async def fleet(self, request: Request) -> Response:
        return self._page(request, "fleet", fleet(self._outlook.now(), request.query_params))

    async def node(self, request: Request) -> Response:
        name = request.path_params["name"]
        shown = node(self._outlook.now(), name)
        return (
            self._page(request, "node", shown)
            if shown
            else self._problem(request, f"There is no node {name}.")
        )

    async def waiting(self, request: Request) -> Response:
        return self._page(request, "waiting", waiting(self._outlook.now(), request.query_params))

    async def teams(self, request: Request) -> Response:
        return self._page(request, "teams", teams(self._outlook.now()))

    async def pod(self, request: Request) -> Response:
        namespace, name = request.path_params["namespace"], request.path_params["name"]
        if shown := await pod(self._outlook, namespace, name):
            return self._page(request, "pod", shown)
        return self._problem(
            request, f"There is no pod {namespace}/{name}, or it ended before it had a node."
        )

    async def what_if(self, request: Request) -> Response:
        form: dict[str, str] = {"manifest": "", "namespace": ""}
        shown: _Shown = {"answers": [], "warnings": [], "error": ""}
        try:
            if request.method == "POST":
                form |= parse_qsl((await read_body(request, _MAX_FORM_BYTES)).decode(errors="replace"))
                shown = {**shown, **await what_if(self._outlook, form["manifest"], form["namespace"].strip())}
        except TooLarge:
            shown = {**shown, "error": TOO_LARGE}
        except InvalidInput as error:
            shown = {**shown, "error": str(error)}
        return self._page(request, "what_if", {**shown, "form": form}, 422 if shown["error"] else 200)

    async def state(self, _: Request) -> Response:
        """Polled by each open page, which is fetched again when the version has changed."""
        return JSONResponse({"version": self._outlook.version, "trouble": self._outlook.trouble})

    async def no_such_page(self, request: Request, error: HTTPException) -> Response:
        return self._problem(request, "There is no such page.", error.status_code)

    def once_read(
        self, handler: Callable[[Request], Awaitable[Response]]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            if not self._outlook.cache.synced:
                return self._page(request, "reading", {}, 503)
            try:
                return await handler(request)
            except Forbidden as error:
                return self._problem(request, f"You may not read this: {error}", 403)
            except ApiError as error:
                return self._problem(request, f"The cluster did not answer: {error}", 502)
            except Exception:  # one odd object must not cost the other pages
                log.exception("a page failed")
                return self._problem(request, "This page failed. The terminal has the details.", 500)

        return answer

    def _problem(self, request: Request, text: str, status: int = 404) -> Response:
        return self._page(request, "problem", {"text": text}, status)

    def _page(self, request: Request, name: str, shown: _Shown, status: int = 200) -> Response:
        around = {
            "outlook": self._outlook,
            "query": dict(request.query_params),
            "release": __version__,
            "page_name": name,
        }
        text = self._templates.get_template(f"{name}.html").render({**around, **shown})
        return HTMLResponse(text.encode(errors="replace"), status)


def create_ui_app(outlook: Outlook) -> FastAPI:
    site = _Site(outlook)
    app = FastAPI(openapi_url=None, exception_handlers={HTTPException: site.no_such_page})
    pages = {
        "/": site.fleet,
        "/nodes/{name:path}": site.node,
        "/waiting": site.waiting,
        "/teams": site.teams,
        "/pods/{namespace}/{name:path}": site.pod,
    }
    for path, handler in pages.items():
        app.add_route(path, site.once_read(handler))
    app.add_route("/what-if", site.once_read(site.what_if), ["GET", "POST"])
    app.add_route("/state", site.state)
    app.mount("/static", StaticFiles(packages=[("extender.ui", "static")]))
    app.middleware("http")(guard)
    return app
