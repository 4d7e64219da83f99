"""The ID token of `auth-provider: oidc`, renewed at its issuer once it has expired."""

import base64
import math
import ssl
import time
from contextlib import ExitStack
from typing import Any

import aiohttp
import orjson
from yarl import URL

from extender.kube.kubeconfig_format import OidcEntry, UserEntry
from extender.kube.pem import file_of
from extender.kube.proxies import proxy_for
from extender.model.errors import InvalidInput

_ISSUER_SECONDS = 30  # as for a call to the API server
# A token this close to its end could expire on the way to the API server.
_MARGIN_SECONDS = 10


async def id_token(oidc: OidcEntry, user: UserEntry) -> str:
    if oidc.id_token and time.time() < _expiry_of(oidc.id_token) - _MARGIN_SECONDS:
        return oidc.id_token
    if not oidc.refresh_token:
        raise InvalidInput("auth-provider oidc: there is no valid id-token, and no refresh-token")
    try:
        return await _renewed(oidc, user)
    except aiohttp.ClientResponseError as error:
        cause = f"status {error.status}"
    except (aiohttp.ClientError, OSError, InvalidInput) as error:
        cause = str(error) or type(error).__name__
    except (ValueError, KeyError, TypeError):
        cause = "the issuer's reply is unreadable"
    raise InvalidInput(f"auth-provider oidc: cannot renew the id-token: {cause}")


def _expiry_of(token: str) -> float:
    try:
        _, claims, _ = token.split(".")
        return float(orjson.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", math.inf))
    except (ValueError, TypeError, AttributeError):
        raise InvalidInput("auth-provider oidc: id-token is not a JWT") from None


async def _renewed(oidc: OidcEntry, user: UserEntry) -> str:
    with ExitStack() as stack:
        authority = user.pem(oidc.idp_certificate_authority, oidc.idp_certificate_authority_data)
        tls = ssl.create_default_context(cafile=file_of(authority, stack))
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls), timeout=aiohttp.ClientTimeout(total=_ISSUER_SECONDS)
    ) as session:
        discovery = f"{oidc.idp_issuer_url.rstrip('/')}/.well-known/openid-configuration"
        endpoint = (await _ask(session, "GET", discovery))["token_endpoint"]
        client = aiohttp.encode_basic_auth(oidc.client_id, oidc.client_secret)
        form = {"grant_type": "refresh_token", "refresh_token": oidc.refresh_token}
        reply = await _ask(session, "POST", endpoint, data=form, headers={"Authorization": client})
        return str(reply["id_token"])


async def _ask(session: aiohttp.ClientSession, method: str, address: str, **options: Any) -> Any:
    if (url := URL(address)).scheme != "https":
        raise InvalidInput("idp-issuer-url and its token endpoint must start with https://")
    # A redirect could take the refresh token to another server.
    async with session.request(
        method, url, proxy=proxy_for(url), allow_redirects=method == "GET", raise_for_status=True, **options
    ) as reply:
        return orjson.loads(await reply.read())
