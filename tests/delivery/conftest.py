import sys
import tomllib

import pytest

from tests.delivery.support import Helm, download_environment, run
from tests.harness.tools import ROOT


@pytest.fixture(scope="session")
def helm(tools, tmp_path_factory):
    return Helm(tools.path("helm"), tmp_path_factory.mktemp("helm"))


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory):
    """The pinned dependencies and the build backend, downloaded once so that each install is offline."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    directory = tmp_path_factory.mktemp("wheelhouse")
    flags = ("--quiet", f"--dest={directory}", f"--constraint={ROOT / '.ci' / 'constraints.txt'}")
    run(sys.executable, "-m", "pip", "download", *flags, *wanted, env=download_environment())
    return directory
