"""Who we are to the API server: a kubeconfig's user, as headers and a client certificate."""

import base64
import math
import time
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from extender.kube.exec_plugin import ExecStatus, run_plugin
from extender.kube.kubeconfig import Context
from extender.kube.kubeconfig_format import UserEntry
from extender.kube.oidc import id_token
from extender.kube.pem import Pem
from extender.model.errors import InvalidInput, located
from extender.model.parsing.documents import decode_text, read_file

_MAX_TOKEN_MIB = 1  # a token takes a few KiB
# The kubelet replaces a pod's token at least two minutes before it expires.
TOKEN_FILE_SECONDS = 60


@dataclass(frozen=True)
class Identity:
    authorization: str = field(default="", repr=False)
    certificate: Pem | None = None
    key: Pem | None = None
    expires_at: float = math.inf  # by the wall clock, as plugins state it


async def identify(context: Context) -> Identity:
    url = context.cluster.url
    identity = await _of_user(context) if context.cluster.uses_tls else Identity()
    # As for kubectl, a name and password in the server's URL come before all else.
    return replace(identity, authorization=_basic(url.user, url.password or "")) if url.user else identity


def impersonation_headers(user: UserEntry) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers = [(name, value) for name, value in headers if value]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return headers


async def _of_user(context: Context) -> Identity:
    user = context.user
    certificate = user.pem(user.client_certificate, user.client_certificate_data)
    key = user.pem(user.client_key, user.client_key_data) if certificate else None
    identity = Identity("", certificate, key)
    if user.token_file:
        return replace(identity, authorization=_from_file(user), expires_at=time.time() + TOKEN_FILE_SECONDS)
    if user.token:
        return replace(identity, authorization=_bearer(user.token.encode(), user.origin))
    if user.username:
        return replace(identity, authorization=_basic(user.username, user.password))
    if user.auth_provider:
        token = await id_token(user.auth_provider.config, user)
        return replace(identity, authorization=_bearer(token.encode(), "auth-provider oidc"))
    # kubectl runs the plugin only for a user with no other credential.
    if user.exec and not certificate:
        return _from_plugin(await run_plugin(user.exec, context))
    return identity


def _from_file(user: UserEntry) -> str:
    path = user.path_to(user.token_file)
    try:
        return _bearer(read_file(path, _MAX_TOKEN_MIB), path)
    except InvalidInput:
        if not user.token:
            raise
        return _bearer(user.token.encode(), user.origin)  # kubectl's fallback too


def _from_plugin(status: ExecStatus) -> Identity:
    return Identity(
        _bearer(status.token.encode(), "the exec plugin") if status.token else "",
        Pem(status.certificate.encode()) if status.certificate else None,
        Pem(status.key.encode()) if status.key else None,
        status.expires_at.timestamp() if status.expires_at else math.inf,
    )


def _bearer(raw: bytes, source: object) -> str:
    """A byte-order mark or a line ending is no part of the token."""
    with located(source):
        token = decode_text(raw).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidInput(f"{source}: the token must be one line of ASCII text")
    return f"Bearer {token}"


def _basic(name: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()
