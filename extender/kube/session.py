"""Sends requests as the configured user, and renews credentials that expire or are refused."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

import aiohttp
from multidict import CIMultiDict

from extender.kube.api import ApiError
from extender.kube.credentials import Configuration, authenticate
from extender.kube.identity import impersonation_headers
from extender.kube.transport import Transport
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

Reload = Callable[[], Awaitable[Configuration]]

# Credentials that stay wrong must not start a plugin for every request.
RENEWAL_PAUSE_SECONDS = 1.0


class Session:
    def __init__(self, configuration: Configuration, reload: Reload, metrics: Metrics) -> None:
        self._configuration = configuration
        self._reload = reload
        self._metrics = metrics
        self._transport = Transport(configuration.route)
        self._retired: Transport | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._renewed_at = -math.inf

    async def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()
            await asyncio.wait([self._renewal])
        for transport in filter(None, (self._retired, self._transport)):
            await transport.close()

    async def request(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        body: Json | None,
        limits: aiohttp.ClientTimeout,
        before_sending: Callable[[], None],
    ) -> aiohttp.ClientResponse:
        async def send() -> aiohttp.ClientResponse:
            before_sending()
            response = await self._transport.send(method, path, self._signed(headers), body, limits)
            self._metrics.api_requests.labels(method, response.status).inc()
            return response

        if time.time() >= self._configuration.identity.expires_at:
            await self._renew(partial(authenticate, self._configuration.context), limits.total)
        used = self._configuration
        response = await send()
        if response.status != 401:
            return response
        await response.read()  # frees the connection, and keeps the body for the caller
        if self._configuration is used:
            await self._renew(self._reload, limits.total)
        if self._configuration is used:
            return response
        return await send()

    def _signed(self, headers: dict[str, str]) -> CIMultiDict[str]:
        signed = CIMultiDict(headers)
        signed.extend(impersonation_headers(self._configuration.context.user))
        if authorization := self._configuration.identity.authorization:
            signed["Authorization"] = authorization
        return signed

    async def _renew(self, load: Reload, seconds: float | None) -> None:
        """All callers share one renewal, which goes on when one of them runs out of time."""
        if not self._renewal or self._renewal.done():
            if time.monotonic() - self._renewed_at < RENEWAL_PAUSE_SECONDS:
                return
            self._renewal = asyncio.create_task(self._replace_credentials(load))
        renewal = self._renewal
        await asyncio.wait([renewal], timeout=seconds)
        if not renewal.done() or renewal.cancelled():
            raise ApiError("the credentials were not renewed in time")
        renewal.result()

    async def _replace_credentials(self, load: Reload) -> None:
        """After a failure the old credentials stay, so that no request goes out anonymously."""
        try:
            renewed = await load()
            if renewed.route.server != self._transport.route.server:
                raise InvalidInput("they now belong to another cluster")
            if renewed.route != self._transport.route:
                await self._switch_to(Transport(renewed.route))
            self._configuration = renewed
        except InvalidInput as error:
            log.warning("cannot reread the credentials", extra={"error": str(error)})
        finally:
            self._renewed_at = time.monotonic()

    async def _switch_to(self, transport: Transport) -> None:
        """Open connections keep the old certificate. Their requests have until the next switch to end."""
        if self._retired:
            await self._retired.close()
        self._retired, self._transport = self._transport, transport
