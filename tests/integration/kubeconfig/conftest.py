import os

import pytest

from tests.integration.kubeconfig.support import StandIn


@pytest.fixture(autouse=True)
def _no_ambient_cluster_or_proxy(monkeypatch):
    for name in list(os.environ):
        if name.startswith("KUBE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def server(tmp_path):
    with StandIn(tmp_path / "server") as stand_in:
        yield stand_in


@pytest.fixture
def other(tmp_path):
    with StandIn(tmp_path / "other") as stand_in:
        yield stand_in


@pytest.fixture
def plain(tmp_path):
    with StandIn(tmp_path / "plain", tls=False) as stand_in:
        yield stand_in


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr("extender.kube.session.RENEWAL_PAUSE_SECONDS", 0)
