"""The webhook's port. It asks for no client certificate, so it changes nothing and shows nothing."""

import base64
import logging
from itertools import islice

import orjson
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from extender.model.errors import InvalidInput
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform, flag, record, text
from extender.model.parsing.documents import MIB, Json
from extender.model.parsing.objects import Part
from extender.model.workloads.kinds import POD, workload_kind
from extender.model.workloads.templates import stated_templates
from extender.placement.engine import Engine
from extender.server.bodies import JsonReply, TooLarge, read_body
from extender.server.limits import Limits
from extender.server.webhook.advice import advice_on_pod, advice_on_workload
from extender.server.webhook.routing import Route
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

# The API server takes objects of up to 3 MiB, and an update carries the old one too.
MAX_REVIEW_MIB = 8
WEBHOOK_LIMITS = Limits(body_bytes=4 * MAX_REVIEW_MIB * MIB)
_MAX_WARNINGS = 10
_MAX_TEMPLATES = 64
_REQUEST = record(uid=text, namespace=text, operation=text, dryRun=flag)


def create_webhook_app(engine: Engine, route: Route, metrics: Metrics) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.post("/mutate")
    async def mutate(call: Request) -> Response:
        try:
            review = Part(orjson.loads(await read_body(call, MAX_REVIEW_MIB * MIB)), "AdmissionReview")
            request = review.read("request", _REQUEST, {})
            if not request.get("uid"):
                raise InvalidInput("expected an AdmissionReview with a request.uid")
        except TooLarge:
            return JsonReply({"message": f"larger than {MAX_REVIEW_MIB} MiB"}, 413, {"Connection": "close"})
        except (ValueError, ClientDisconnect) as error:
            return JsonReply({"message": str(error)}, 400)
        try:
            verdict = _verdict(engine, route, request, review.at("request.object"))
            outcome = "routed" if "patch" in verdict else "left"
        except Exception as error:  # whatever is wrong, the object is not ours to refuse
            if not isinstance(error, InvalidInput):
                log.exception("the webhook failed")
            verdict, outcome = {}, "failed"
        if not request.get("dryRun"):
            metrics.webhook_reviews.labels(outcome).inc()
        response = {"uid": request["uid"], "allowed": True} | verdict
        return JsonReply(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )

    return app


def _verdict(engine: Engine, route: Route, request: Json, sent: Part) -> Json:
    kind, verdict = workload_kind(sent.read("kind", text, "Pod"), sent.value), {}
    if kind is POD:
        pod = conform(sent.value, object_schema.POD, "Pod")
        pod["metadata"] = pod.get("metadata", {}) | {"namespace": request.get("namespace", "")}
        advice = advice_on_pod(pod, engine.policy)
        # schedulerName cannot change later.
        if request.get("operation", "CREATE") == "CREATE" and route.takes(engine, pod):
            patch = [{"op": "add", "path": "/spec/schedulerName", "value": route.scheduler}]
            verdict = {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(patch)).decode()}
    elif kind:
        templates = [each.pod for each in islice(stated_templates(kind, sent.value), _MAX_TEMPLATES)]
        advice = advice_on_workload(
            sent.read("metadata", object_schema.METADATA, {}), templates, engine.policy
        )
    else:
        return {}
    warnings = list(dict.fromkeys(advice))[:_MAX_WARNINGS]
    return verdict | ({"warnings": warnings} if warnings else {})
