"""What the benchmarks share: a control plane in a scratch folder, and reading a process's costs."""

import base64
import contextlib
import itertools
import os
import platform
import tempfile
from pathlib import Path

import httpx
import orjson

from tests.harness.control_plane import ControlPlane
from tests.harness.extender import Extender, make_certs
from tests.harness.tools import fetch

_PER_TRANSACTION = 50


@contextlib.contextmanager
def control_plane(gates=()):
    with tempfile.TemporaryDirectory() as scratch, ControlPlane(fetch(), Path(scratch), gates) as plane:
        plane.certs = make_certs(Path(scratch) / "certs")
        yield plane


def extender(plane, *flags, kubeconfig=None, **options):
    log = plane.new_path("extender", ".log")
    return Extender(log, plane.certs, "--kubeconfig", kubeconfig or plane.kubeconfig, *flags, **options)


def seed(plane, prefix, objects):
    """Write straight to etcd, which takes status too and is many times faster than a request each."""
    objects = iter(objects)
    with httpx.Client(base_url=plane.etcd_url, trust_env=False, timeout=120) as etcd:
        while batch := list(itertools.islice(objects, _PER_TRANSACTION)):
            puts = [
                {"requestPut": {"key": _b64(_key(prefix, o)), "value": _b64(orjson.dumps(o))}} for o in batch
            ]
            etcd.post("/v3/kv/txn", content=orjson.dumps({"success": puts})).raise_for_status()


def _key(prefix, obj):
    parts = ("", "registry", prefix, obj["metadata"].get("namespace"), obj["metadata"]["name"])
    return "/".join(part for part in parts if part is not None).encode()


def _b64(raw):
    return base64.b64encode(raw).decode()


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mib(process, field="VmRSS"):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def machine(plane):
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    version = plane.api.request("GET", "/version")["gitVersion"]
    return f"{os.cpu_count()} cores of {model}, Python {platform.python_version()}, Kubernetes {version}"
