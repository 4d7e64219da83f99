import shutil
from pathlib import Path

import pytest

import extender.cli
from tests.harness.extender import Extender
from tests.integration.server.mock_api import MockApi

SAMPLE = Path(extender.cli.__file__).with_name("sample-cluster.yaml")


@pytest.fixture(scope="module")
def served(certs, tmp_path_factory):
    """One process per module, on the sample cluster, with certificates that the module may replace."""
    directory = tmp_path_factory.mktemp("served")
    own = shutil.copytree(certs, directory / "certs")
    with Extender(directory / "log", own, "--snapshot", SAMPLE, "--client-name", "kube-scheduler") as running:
        yield running


@pytest.fixture
def mock():
    with MockApi() as api:
        yield api
