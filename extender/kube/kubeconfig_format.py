"""The entries of a kubeconfig, and the combinations that leave unclear whom to trust or to act as."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Field, model_validator
from yarl import URL

from extender.kube.pem import Pem
from extender.model.errors import excerpt


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("has a line break or another control character")
    return text


_HeaderValue = Annotated[str, AfterValidator(_one_line)]


class Section(BaseModel):
    """As for kubectl, an unknown key is ignored and an empty value is an absent one."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), coerce_numbers_to_str=True, frozen=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_values(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item not in (None, "")}

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Nothing, because most sections can hold a secret."""
        return []


class FileSection(Section):
    origin: Path  # the file that holds the entry, which the loader fills in

    def path_to(self, name: str) -> Path:
        return self.origin.absolute().parent / name

    def pem(self, file_name: str, data: bytes | None) -> Pem | None:
        """For a pair of keys such as `client-key` and `client-key-data`."""
        if data is not None:
            return Pem(data)
        return Pem.read(self.path_to(file_name)) if file_name else None


class Extension(Section):
    name: str = ""
    extension: Any = None


class ClusterEntry(FileSection):
    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: Base64Bytes | None = None
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()

    @property
    def url(self) -> URL:
        return URL(self.server.strip())

    @property
    def uses_tls(self) -> bool:
        return self.url.scheme == "https"

    def authority(self) -> Pem | None:
        return self.pem(self.certificate_authority, self.certificate_authority_data)

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            usable = self.url.scheme in ("https", "http") and bool(self.url.host)
        except ValueError:  # its text may quote a password
            usable = False
        if not usable:
            raise ValueError("server must be a URL such as https://HOST:PORT")
        has_authority = self.certificate_authority or self.certificate_authority_data is not None
        if self.uses_tls and has_authority and self.insecure_skip_tls_verify:
            raise ValueError("give only one of certificate-authority and insecure-skip-tls-verify")
        return self


class Variable(Section):
    name: str
    value: str = ""


class ExecEntry(Section):
    api_version: Literal[
        "client.authentication.k8s.io/v1",
        "client.authentication.k8s.io/v1beta1",
        "client.authentication.k8s.io/v1alpha1",
    ] = Field(alias="apiVersion")
    command: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = Field(default="", alias="installHint")
    provide_cluster_info: bool = Field(default=False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = Field(
        default="IfAvailable", alias="interactiveMode"
    )


class OidcEntry(Section):
    id_token: str = ""
    refresh_token: str = ""
    client_id: str = ""
    client_secret: str = ""
    idp_issuer_url: str = ""
    idp_certificate_authority: str = ""
    idp_certificate_authority_data: Base64Bytes | None = None


class AuthProviderEntry(Section):
    name: str
    config: OidcEntry = OidcEntry()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name != "oidc":
            raise ValueError(f"{excerpt(self.name)} is not supported: use the provider's exec plugin")
        return self


class UserEntry(FileSection):
    token: str = ""
    token_file: str = Field(default="", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: Base64Bytes | None = None
    client_key: str = ""
    client_key_data: Base64Bytes | None = None
    exec: ExecEntry | None = None
    auth_provider: AuthProviderEntry | None = None
    as_user: _HeaderValue = Field(default="", alias="as")
    as_uid: _HeaderValue = ""
    as_groups: tuple[_HeaderValue, ...] = ()
    as_user_extra: dict[str, tuple[_HeaderValue, ...]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.token or self.token_file) and self.username:
            raise ValueError("give only one of token and username")
        if self.exec and self.auth_provider:
            raise ValueError("give only one of exec and auth-provider")
        if (self.as_uid or self.as_groups or self.as_user_extra) and not self.as_user:
            raise ValueError("as-uid, as-groups and as-user-extra need a user in `as`")
        return self


class ContextEntry(Section):
    cluster: str
    user: str = ""
    namespace: str = ""
