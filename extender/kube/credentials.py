"""Chooses between kubeconfigs and the pod's service account, and loads what a connection needs."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

from kubernetes.aio.config import incluster_config

from extender.kube.identity import Identity, identify
from extender.kube.kubeconfig import Context, Kubeconfig, ambient_source
from extender.kube.kubeconfig_format import ClusterEntry, UserEntry
from extender.kube.kubectl_order import kubectl_order
from extender.kube.proxies import proxy_for
from extender.kube.transport import Route
from extender.model.errors import InvalidInput
from extender.model.parsing.validation import validated

log = logging.getLogger(__name__)


class Configuration(NamedTuple):
    context: Context
    identity: Identity
    route: Route


async def load_configuration(kubeconfig: Path | None, context_name: str = "") -> Configuration:
    """The given file, else the pod's service account, else $KUBECONFIG or ~/.kube/config.

    `kubectl_order` puts the pod last, and a context's name leaves it out.
    """
    try:
        context = _find_context(kubeconfig, context_name)
    except (OSError, RuntimeError) as error:  # a folder that we may not enter, or an unknown ~user
        raise InvalidInput(f"cannot read the kubeconfig: {error}") from None
    user = context.user
    if not context.cluster.uses_tls and (user.token or user.token_file or user.username or user.exec):
        log.warning("the user's credentials are not sent, because the server's URL starts with http://")
    return await authenticate(context)


async def authenticate(context: Context) -> Configuration:
    """Reads the files and runs the plugin that a context names."""
    cluster = context.cluster
    proxy = proxy_for(cluster.url, cluster.proxy_url)
    authority = cluster.authority() if cluster.uses_tls else None
    identity = await identify(context)
    route = Route(
        server=cluster.url.with_user(None).with_query(None).with_fragment(None),
        proxy=proxy,
        server_name=cluster.tls_server_name if cluster.uses_tls else "",
        verify=not cluster.insecure_skip_tls_verify,
        authority=authority,
        certificate=identity.certificate,
        key=identity.key,
    )
    return Configuration(context, identity, route)


def _find_context(kubeconfig: Path | None, name: str) -> Context:
    if kubeconfig:
        return Kubeconfig(str(kubeconfig)).context(name)
    source = os.environ.get("KUBECONFIG", "")
    pod_host = os.environ.get(incluster_config.SERVICE_HOST_ENV_NAME)
    if (name or kubectl_order.get() or not pod_host) and (source := ambient_source()):
        files = Kubeconfig(source)
        if name or files.current_context or not pod_host:
            return files.context(name)
    elif source:
        log.warning("using the pod's service account and not $KUBECONFIG: give --kubeconfig to use a file")
    if pod_host and not name:
        return _service_account(pod_host)
    raise InvalidInput("no cluster to read: give --kubeconfig or --snapshot, or set $KUBECONFIG")


def _service_account(host: str) -> Context:
    token = Path(incluster_config.SERVICE_TOKEN_FILENAME)
    if not (port := os.environ.get(incluster_config.SERVICE_PORT_ENV_NAME)):
        raise InvalidInput(f"the pod's service account: ${incluster_config.SERVICE_PORT_ENV_NAME} is not set")
    cluster = {
        "origin": token,
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": incluster_config.SERVICE_CERT_FILENAME,
    }
    user = UserEntry(origin=token, tokenFile=token.name)
    return Context("", validated(ClusterEntry, cluster, "the pod's service account"), user)
