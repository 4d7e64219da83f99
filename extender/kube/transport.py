"""Connections to one API server, on the official client's transport."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from yarl import URL

from extender.kube.api import ApiError
from extender.kube.pem import Pem, file_of
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json

CONNECTION_ERRORS = (
    aiohttp.ClientError,
    OSError,
    ProxyError,
    ProxyConnectionError,
    ProxyTimeoutError,
)
_SOCKS_PORT = 1080  # the protocol's default


class Route(NamedTuple):
    """All that is fixed once a connection is open."""

    server: URL
    proxy: URL | None
    server_name: str
    verify: bool
    authority: Pem | None
    certificate: Pem | None
    key: Pem | None


class Transport:
    def __init__(self, route: Route) -> None:
        self.route = route
        self._base_url = str(route.server).rstrip("/")
        socks = route.proxy if route.proxy and route.proxy.scheme.startswith("socks") else None
        if socks and route.server_name:  # aiohttp-socks would check the other name
            raise InvalidInput("tls-server-name is not supported through a socks5 proxy")
        if key := route.key or route.certificate:
            _check_key(key)
        settings = Configuration()
        settings.proxy = str(route.proxy) if route.proxy and not socks else None
        settings.tls_server_name = route.server_name
        settings.verify_ssl = route.verify
        # Python 3.13 demands key identifiers that older EKS and MicroK8s CAs lack.
        # The chain and the host name are verified all the same.
        settings.disable_strict_ssl_verification = True
        # With `trust_env`, aiohttp would look the proxy up again, on a thread, for every request.
        settings.client_session_kwargs = {"trust_env": False, "middlewares": [self._stay_on_server]}
        try:
            with ExitStack() as stack:
                settings.ssl_ca_cert = file_of(route.authority, stack)
                settings.cert_file = file_of(route.certificate, stack)
                settings.key_file = file_of(route.key, stack)
                self._rest = RESTClientObject(settings)
        except OSError as error:
            raise InvalidInput(f"the cluster's CA or client certificate is unusable: {error}") from None
        self._socks = self._socks_connector(socks) if socks else None
        if self._socks:
            settings.client_session_kwargs["connector"] = self._socks

    async def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: Json | None,
        limits: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        reply = await self._rest.request(
            method, self._base_url + path, headers, body, _request_timeout=limits
        )
        response: aiohttp.ClientResponse = reply.response
        return response

    async def close(self) -> None:
        await self._rest.close()
        if self._socks:
            await self._socks.close()

    def _socks_connector(self, proxy: URL) -> ProxyConnector:
        return ProxyConnector(
            host=proxy.host or "",
            port=proxy.port or _SOCKS_PORT,
            username=proxy.user,
            password=proxy.password,
            rdns=True,  # the server's name may be known only behind the proxy
            ssl=self._rest.ssl_context,
            limit=self._rest.maxsize,
        )

    async def _stay_on_server(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Another server would be shown our certificate, and its answer be taken for the cluster's."""
        url, server = request.url, self.route.server
        if (url.scheme, url.host, url.port) != (server.scheme, server.host, server.port):
            raise ApiError(f"a redirect to another server is not followed: {url.origin()}")
        return await send(request)


def _check_key(key: Pem) -> None:
    if b"PRIVATE KEY" not in key.data:
        raise InvalidInput("the client certificate needs a private key in client-key or client-key-data")
    # OpenSSL would stop and ask for the passphrase.
    if b"ENCRYPTED PRIVATE KEY" in key.data or b"4,ENCRYPTED" in key.data:
        raise InvalidInput("a client-key with a passphrase is not supported")
