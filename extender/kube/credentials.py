"""Where the API server is and who we are, read by the official client."""

import os
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

from kubernetes.aio.client import Configuration
from kubernetes.aio.config import incluster_config

from extender.kube.kubeconfig import load_kubeconfig
from extender.model.errors import InvalidInput, excerpt


async def load_configuration(kubeconfig: Path | None) -> Configuration:
    """The given file, else the pod's service account, else $KUBECONFIG."""
    configuration = Configuration()
    source = str(kubeconfig or "")
    try:
        if not source and incluster_config.SERVICE_HOST_ENV_NAME in os.environ:
            source = "the pod's service account"
            incluster_config.load_incluster_config(configuration)
        elif source := source or os.environ.get("KUBECONFIG", ""):
            await load_kubeconfig(source, configuration)
        else:
            raise InvalidInput("no cluster to read: give --kubeconfig or --snapshot, or set $KUBECONFIG")
    except InvalidInput:
        raise
    except Exception as error:  # the client reports a misshapen file with whatever error comes up
        raise InvalidInput(f"{source}: cannot be used to reach a cluster: {excerpt(error, 200)}") from None
    # Python 3.13 demands key identifiers that older EKS and MicroK8s CAs lack.
    # The chain and the host name are verified all the same.
    configuration.disable_strict_ssl_verification = True
    # aiohttp would look the proxy up again, on a thread, for every request.
    configuration.client_session_kwargs = {"trust_env": False}
    server = urlsplit(configuration.host)
    if not configuration.proxy and not _is_direct(server.hostname or ""):
        configuration.proxy = urllib.request.getproxies().get(server.scheme)
    return configuration


def _is_direct(host: str) -> bool:
    return host in ("localhost", "127.0.0.1", "::1") or bool(urllib.request.proxy_bypass(host))
