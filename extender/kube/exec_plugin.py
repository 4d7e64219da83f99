"""Runs a kubeconfig's credential plugin, by the ExecCredential protocol."""

import asyncio
import base64
import json
import os
from subprocess import DEVNULL, PIPE

from pydantic import AwareDatetime, Field

from extender.kube.kubeconfig import Context
from extender.kube.kubeconfig_format import ClusterEntry, ExecEntry, Section
from extender.model.errors import InvalidInput, excerpt, located
from extender.model.parsing.documents import MIB, Json, decode_text
from extender.model.parsing.validation import validated

# Long enough for a person to log in through a browser.
PLUGIN_SECONDS = 300
_MAX_OUTPUT_MIB = 1  # a credential takes a few KiB
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class ExecStatus(Section):
    token: str = ""
    certificate: str = Field(default="", alias="clientCertificateData")
    key: str = Field(default="", alias="clientKeyData")
    expires_at: AwareDatetime | None = Field(default=None, alias="expirationTimestamp")


class _ExecCredential(Section):
    api_version: str = Field(alias="apiVersion")
    status: ExecStatus


async def run_plugin(plugin: ExecEntry, context: Context) -> ExecStatus:
    with located(f"the exec plugin {excerpt(plugin.command, 200)} failed"):
        return _status_in(await _output_of(plugin, context), plugin)


async def _output_of(plugin: ExecEntry, context: Context) -> bytes:
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise InvalidInput("interactiveMode is Always, and standard input is not a terminal")
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(context.cluster)
    request = json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    variables = {variable.name: variable.value for variable in plugin.env}
    try:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            _Output,
            str(context.user.path_to(plugin.command)) if os.sep in plugin.command else plugin.command,
            *plugin.args,
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": request},
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
            stderr=None,  # where it shows login codes and its own errors
        )
    except OSError as error:
        raise InvalidInput(f"{error.strerror}\n{plugin.install_hint}".strip()) from None
    except ValueError as error:
        raise InvalidInput(str(error)) from None
    try:
        await asyncio.wait_for(output.complete.wait(), PLUGIN_SECONDS)
    except TimeoutError:
        raise InvalidInput(f"it did not finish in {PLUGIN_SECONDS} seconds") from None
    finally:
        process.close()  # kills a plugin that is still running
        await output.exited.wait()
    if output.too_long:
        raise InvalidInput(f"it printed more than {_MAX_OUTPUT_MIB} MiB")
    if code := process.get_returncode():
        raise InvalidInput(f"it exited with {code}")
    return bytes(output.data)


class _Output(asyncio.SubprocessProtocol):
    """asyncio's own `Process.wait` would outlast a killed plugin whose child keeps the pipe open."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.complete = asyncio.Event()
        self.exited = asyncio.Event()

    @property
    def too_long(self) -> bool:
        return len(self.data) > _MAX_OUTPUT_MIB * MIB

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.data += data
        if self.too_long:
            self.complete.set()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.complete.set()


def _cluster_info(cluster: ClusterEntry) -> Json:
    authority = cluster.authority()
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority and base64.b64encode(authority.data).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _CLUSTER_EXTENSION), None)
    return {key: value for key, value in info.items() if value} | {"config": config}


def _status_in(output: bytes, plugin: ExecEntry) -> ExecStatus:
    """No message quotes the output, which may hold a token."""
    try:
        document = json.loads(decode_text(output))
    except (ValueError, RecursionError):
        raise InvalidInput("its output is not JSON") from None
    reply = validated(_ExecCredential, document, "output")
    if reply.api_version != plugin.api_version:
        raise InvalidInput(f"its apiVersion is {excerpt(reply.api_version)}, not {plugin.api_version}")
    if bool(reply.status.certificate) != bool(reply.status.key):
        raise InvalidInput("it gave only one of clientCertificateData and clientKeyData")
    if not (reply.status.token or reply.status.certificate):
        raise InvalidInput("it gave neither a token nor a certificate")
    return reply.status
