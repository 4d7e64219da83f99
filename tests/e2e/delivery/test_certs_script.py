"""certs/generate.sh, whose Secrets go to a real API server."""

import os
import sys
from pathlib import Path

from tests.e2e.delivery.support import by_name, files_of, write_files
from tests.harness.certificates import handshake
from tests.harness.paths import ROOT
from tests.harness.process import run


def test_the_script_prints_secrets_that_cover_the_service(tmp_path, api):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    printed = by_name(run(ROOT / "certs/generate.sh", "gpu", "default", tmp_path / "out", env=path))

    server, client = (
        write_files(tmp_path / side, files_of(api.create(printed["Secret", f"gpu-{side}-tls"])))
        for side in ("server", "client")
    )
    assert handshake(server, client, "gpu.default.svc") == "kube-scheduler"
