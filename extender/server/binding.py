"""The bind verb."""

import logging

from extender.actions.binder import BindFailed
from extender.kube.api import Binding
from extender.model.parsing.documents import Json
from extender.server import shadow
from extender.server.service import Service
from extender.server.wire import BindingArgs

log = logging.getLogger(__name__)

_NEEDS_A_CLUSTER = (
    "kube-extender runs with --no-cluster and cannot bind: "
    "remove bindVerb from kube-scheduler's config, or serve without --no-cluster"
)


async def bind_pod(service: Service, args: BindingArgs) -> Json:
    if service.binder is None:
        return {"Error": _NEEDS_A_CLUSTER}
    target = Binding(args.pod_namespace or "default", args.pod_name, args.pod_uid, args.node)
    shadow.observe_bind(service, target)
    fields = {"pod": f"{target.namespace}/{target.name}", "node": target.node}
    try:
        await service.binder.bind(target)
    except BindFailed as error:
        log.warning("bind failed", extra={**fields, "error": str(error)})
        return {"Error": str(error)}
    log.debug("bound", extra=fields)
    return {"Error": ""}
