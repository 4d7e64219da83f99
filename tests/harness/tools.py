"""Fetches etcd, the Kubernetes servers, kubectl and helm from conda-forge into `.tools/<version>/`."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.harness.paths import ROOT

DEFAULT_KUBE_VERSION = "1.34"
CHANNELS = ["conda-forge"]
NO_BUILD_EXIT_CODE = 3


class NoBuild(Exception):
    """The channel has no control plane, of any version, for this platform."""


@dataclass(frozen=True)
class Tools:
    version: str
    prefix: Path

    @property
    def has_dra(self):
        return int(self.version.split(".")[1]) >= 34

    def path(self, program):
        return self.prefix / "bin" / program


def fetch(version=None):
    """Return the tools for `version` (default: $KUBE_VERSION), installing them on first use."""
    version = version or os.environ.get("KUBE_VERSION") or DEFAULT_KUBE_VERSION
    tools = Tools(version, ROOT / ".tools" / version)
    complete = tools.prefix / ".complete"
    tools.prefix.parent.mkdir(exist_ok=True)
    with (tools.prefix.parent / f"{version}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            _install_in_child(tools)
            complete.touch()
    return tools


def _install_in_child(tools):
    # rattler leaves a threaded runtime behind, which the caller should not have to live with.
    command = [sys.executable, "-m", __name__, tools.version, str(tools.prefix)]
    for _ in range(3):
        shutil.rmtree(tools.prefix, ignore_errors=True)
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900, check=False)
        if done.returncode >= 0:  # or else one of its threads crashed, which is rare and not repeatable
            break
    if done.returncode == NO_BUILD_EXIT_CODE:
        raise NoBuild(f"conda-forge has no control plane for {platform.system()} {platform.machine()}")
    if done.returncode:
        raise RuntimeError(
            f"could not fetch Kubernetes {tools.version} (exit {done.returncode}):\n{done.stderr}"
        )


async def _install(version, prefix):
    import rattler

    gateway = rattler.Gateway()
    wanted = ["etcd", "kubernetes-server", "kubernetes-client", "kubernetes-helm"]
    found = await gateway.query(CHANNELS, [rattler.Platform.current()], wanted, recursive=False)
    builds = [record for subdir in found for record in subdir]
    if {record.name.normalized for record in builds} != set(wanted):
        return NO_BUILD_EXIT_CODE

    client = rattler.MatchSpec(f"kubernetes-client {version}.*")
    specs = [
        "etcd",
        "kubernetes-helm",
        f"kubernetes-server {version}.*",
        client if any(client.matches(record) for record in builds) else "kubernetes-client",
    ]
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(CHANNELS, specs, gateway=gateway, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)
    return 0


if __name__ == "__main__":
    import asyncio

    # rattler's threads can crash the interpreter while it shuts down, after the work is done.
    os._exit(asyncio.run(_install(*sys.argv[1:])))
