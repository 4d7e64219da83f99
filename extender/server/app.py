"""The main port: HTTP around the four verbs."""

import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from fastapi.telemetry import TelemetryConfig
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from extender import __version__
from extender.model.defaults import MAX_BODY_MIB
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import MIB, Json
from extender.server import wire
from extender.server.binding import bind_pod
from extender.server.bodies import JsonReply, TooLarge, read_body
from extender.server.filtering import filter_nodes
from extender.server.preempting import preempt_pods
from extender.server.prioritizing import prioritize_nodes
from extender.server.service import Service, Unavailable
from extender.telemetry.metrics import REQUEST_OUTCOMES

log = logging.getLogger(__name__)

_SCHEMAS = "#/components/schemas/{model}"
_NO_TELEMETRY: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False}
_CLOSE = {"Connection": "close"}


class _Verb(NamedTuple):
    name: str
    answer: Callable[[Service, Any], Awaitable[Any]]
    request: type[wire.Envelope]
    reply: Any


_VERBS = (
    _Verb("filter", filter_nodes, wire.ExtenderArgs, wire.FilterResult),
    _Verb("prioritize", prioritize_nodes, wire.ExtenderArgs, list[wire.HostPriority]),
    _Verb("bind", bind_pod, wire.BindingArgs, wire.BindingResult),
    _Verb("preempt", preempt_pods, wire.PreemptionArgs, wire.PreemptionResult),
)


class _RawRoute(APIRoute):
    """Hands the request straight to the endpoint. FastAPI's own decoding would halve throughput."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def create_app(service: Service, max_body_mib: int = MAX_BODY_MIB) -> FastAPI:
    app = FastAPI(
        docs_url=None,
        redoc_url=None,
        exception_handlers={HTTPException: _no_such_verb},
        telemetry=_NO_TELEMETRY,
    )
    app.router.route_class = _RawRoute
    for verb in _VERBS:
        schema = {"$ref": _SCHEMAS.format(model=verb.request.__name__)}
        app.add_api_route(
            f"/{verb.name}",
            _endpoint(service, verb, max_body_mib),
            methods=["POST"],
            name=verb.name,
            operation_id=verb.name,
            response_model=verb.reply,
            responses={status: {"model": wire.Problem} for status in (400, 413, 503)},
            openapi_extra={
                "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}
            },
        )
    app.openapi = lambda: _openapi(app)  # type: ignore[method-assign]
    return app


def _endpoint(service: Service, verb: _Verb, max_body_mib: int) -> Callable[[Request], Awaitable[Response]]:
    metrics, replies = service.metrics, service.bind_replies
    duration = metrics.request_duration.labels(verb.name)
    counts = {outcome: metrics.requests.labels(verb.name, outcome) for outcome in REQUEST_OUTCOMES}

    async def endpoint(request: Request) -> Response:
        started = time.perf_counter()
        service.calls += 1
        if verb.name == "bind":
            replies.bind_began()
        outcome, response = await _answer(service, verb, request, max_body_mib)
        counts[outcome].inc()
        metrics.last_request.set_to_current_time()
        duration.observe(time.perf_counter() - started)
        if verb.name == "bind" and outcome == "ok":
            await replies.before_a_bind_reply()
        elif verb.name == "filter":
            await replies.before_a_filter_reply()
        return response

    return endpoint


async def _answer(service: Service, verb: _Verb, request: Request, max_body_mib: int) -> tuple[str, Response]:
    try:
        body = await read_body(request, max_body_mib * MIB)
        if not service.leadership.active:
            # Only a failed status makes kube-scheduler reconnect, and so reach the leader.
            return "standby", JsonReply({"Error": "this replica is a standby"}, 503, _CLOSE)
        reply = await verb.answer(service, service.request_cache.parse(verb.request, body))
        return "error" if isinstance(reply, dict) and reply.get("Error") else "ok", JsonReply(reply)
    except TooLarge:
        message = f"the body is larger than --max-body-mib, {max_body_mib} MiB"
        return "invalid", JsonReply({"Error": message}, 413, _CLOSE)
    except ClientDisconnect:  # not logged: each connection closed in a flood would add a line
        return "invalid", JsonReply({"Error": "the caller hung up"}, 400)
    except InvalidInput as error:
        log.warning("bad request", extra={"verb": verb.name, "error": str(error)})
        return "invalid", JsonReply({"Error": str(error)}, 400)
    except Unavailable as error:
        return "error", JsonReply({"Error": str(error)}, 503)
    except Exception as error:  # one pod or node that trips a bug must not cost the other requests
        log.exception("a verb failed", extra={"verb": verb.name})
        message = f"kube-extender failed with {type(error).__name__}; its log has the details"
        # kube-scheduler shows the text only of a 200, and only these two replies have a field for it.
        return "error", JsonReply({"Error": message}, 200 if verb.name in ("filter", "bind") else 503)


async def _no_such_verb(request: Request, error: HTTPException) -> Response:
    message = f"{error.detail}: POST to one of {', '.join(f'/{verb.name}' for verb in _VERBS)}"
    return JsonReply({"Error": message}, error.status_code, error.headers)


def _openapi(app: FastAPI) -> Json:
    document = get_openapi(title="kube-extender", version=__version__, routes=app.routes)
    _, requests = models_json_schema([(verb.request, "validation") for verb in _VERBS], ref_template=_SCHEMAS)
    document["components"]["schemas"] |= requests["$defs"]
    return document
