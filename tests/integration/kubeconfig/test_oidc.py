"""`auth-provider: oidc`, against an issuer on loopback."""

import base64
import json

import pytest

from extender.model.errors import InvalidInput
from tests.integration.kubeconfig.support import read_node


def jwt(expiry):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry, "name": "???>>>"}).encode())
    return f"e30.{claims.decode().rstrip('=')}.signature"


@pytest.fixture
def issuer(other):
    other.documents["/.well-known/openid-configuration"] = {"token_endpoint": f"{other.url}/token"}
    other.documents["/token"] = {"id_token": "renewed"}
    return other


def user_of(issuer, changes):
    config = {
        "id-token": jwt(1),
        "refresh-token": "secret",
        "client-id": "us",
        "idp-issuer-url": issuer.url,
        "idp-certificate-authority-data": issuer.encoded("ca/tls.crt"),
    }
    return {"auth-provider": {"name": "oidc", "config": config | changes}}


def test_a_valid_id_token_is_used_and_an_expired_one_is_renewed(server, issuer):
    read_node(server.config(user_of(issuer, {"id-token": jwt(10**11)})))
    read_node(server.config(user_of(issuer, {})))
    assert server.tokens == [jwt(10**11), "renewed"]
    assert issuer.forms == [{"grant_type": "refresh_token", "refresh_token": "secret"}]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"idp-certificate-authority-data": ""}, "CERTIFICATE_VERIFY_FAILED"),
        ({"idp-issuer-url": "http://127.0.0.1:1"}, "must start with https://"),
        ({"refresh-token": ""}, "no refresh-token"),
        ({"id-token": "secret"}, "not a JWT"),
    ],
)
def test_the_refresh_token_goes_only_to_a_verified_issuer(server, issuer, changes, cause):
    with pytest.raises(InvalidInput, match=cause) as caught:
        read_node(server.config(user_of(issuer, changes)))
    assert "secret" not in str(caught.value)
    assert issuer.forms == server.seen == []
