import fcntl
import hashlib
import sys
import tomllib

import pytest

from tests.e2e.delivery.support import Helm, download_environment
from tests.harness.paths import ROOT
from tests.harness.process import run


@pytest.fixture(scope="session")
def helm(tools, tmp_path_factory):
    return Helm(tools.path("helm"), tmp_path_factory.mktemp("helm"))


@pytest.fixture(scope="session")
def wheelhouse():
    """The pinned dependencies and the build backend, so that each install is offline. Kept between runs."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    constraints = ROOT / ".ci" / "constraints.txt"
    key = hashlib.sha256(repr((wanted, constraints.read_text(), sys.version)).encode()).hexdigest()
    directory = ROOT / ".tools" / f"wheels-{key[:12]}"
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete := directory / ".complete").exists():
            flags = ("--quiet", f"--dest={directory}", f"--constraint={constraints}")
            run(sys.executable, "-m", "pip", "download", *flags, *wanted, env=download_environment())
            complete.touch()
    return directory
