"""A stand-in cluster, with kubeconfigs and credential plugins that lead to it."""

import asyncio
import base64
import json
import ssl

from extender.kube.kinds import NODES
from extender.kube.read_once import connected
from tests.harness.builders import node
from tests.harness.process import LOOPBACK
from tests.integration.server.issuing import issue
from tests.integration.server.mock_api import MockApi

EXEC_VERSION = "client.authentication.k8s.io/v1"
NODE = node("n")
TOKEN = {"token": "inline"}
CERTIFICATE = {"client-certificate": "alice/tls.crt", "client-key": "alice/tls.key"}
PAST = "2001-01-01T00:00:00Z"


class StandIn(MockApi):
    """Its folder holds the CA in `ca`, client certificates in `alice` and `bob`, and a `token` file."""

    def __init__(self, folder, tls=True):
        self.folder = folder
        folder.mkdir()
        authority = issue(folder / "ca", "ca")
        leaf = issue(folder / "api", "api", authority, LOOPBACK)
        for name in ("alice", "bob"):
            issue(folder / name, name, authority)
        (folder / "token").write_text("from-file\n")
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority / "tls.crt")
        context.load_cert_chain(leaf / "tls.crt", leaf / "tls.key")
        context.verify_mode = ssl.CERT_OPTIONAL
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        super().__init__(context if tls else None)
        self.unlisted_nodes["n"] = NODE

    def config(self, user=None, cluster=None):
        return self.kubeconfig(self.folder, user, **{"certificate-authority": "ca/tls.crt"} | (cluster or {}))

    def encoded(self, name):
        return base64.b64encode((self.folder / name).read_bytes()).decode()

    def certificate_status(self, name):
        certificate, key = ((self.folder / name / file).read_text() for file in ("tls.crt", "tls.key"))
        return {"clientCertificateData": certificate, "clientKeyData": key}

    def plugin(self, script="", status=None, **settings):
        """A user whose plugin runs `script` in this folder, and then prints the latest `answer`."""
        path = self.folder / "bin" / "plug"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\ncd "{self.folder}"\necho >> runs\n{script}\ncat answer\n')
        path.chmod(0o755)
        self.answer({"token": "from-plugin"} if status is None else status)
        entry = {"apiVersion": EXEC_VERSION, "command": "./bin/plug", "interactiveMode": "IfAvailable"}
        return {"exec": entry | settings}

    def answer(self, status):
        reply = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
        (self.folder / "answer").write_text(json.dumps(reply))

    @property
    def plugin_runs(self):
        runs = self.folder / "runs"
        return len(runs.read_text()) if runs.exists() else 0

    @property
    def tokens(self):
        return [seen.token for seen in self.seen]


def with_client(kubeconfig, act, run=asyncio.run):
    async def connect():
        async with connected(kubeconfig) as client:
            return await act(client)

    return run(connect())


def read_node(kubeconfig, *changes, run=asyncio.run):
    """Reads once, and once more after each change."""

    async def read(client):
        for change in changes:
            await client.read(NODES, "n")
            change()
        return await client.read(NODES, "n")

    return with_client(kubeconfig, read, run)


def edit(kubeconfig, change):
    document = json.loads(kubeconfig.read_text())
    change(document)
    kubeconfig.write_text(json.dumps(document))
    return kubeconfig
