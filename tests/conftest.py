"""Fixtures for every folder. No program is fetched or started until a test asks for it."""

import itertools
import json
import os

import pytest

from tests.harness.process import tail

LOGS_SHOWN = 6
# Kubernetes' programs then take a sixth less CPU. The benchmarks' clusters are too large to spare the memory.
os.environ.setdefault("GOGC", "400")


@pytest.fixture(scope="session")
def tools():
    from tests.harness.tools import NoBuild, fetch

    try:
        return fetch()
    except NoBuild as missing:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"NOT TESTED AGAINST KUBERNETES: {missing}")


@pytest.fixture(scope="session")
def control_plane(tools, tmp_path_factory):
    from tests.harness.control_plane import ControlPlane

    with ControlPlane(tools, tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def api(control_plane):
    """The admin's client. Nodes and workloads are removed after the test."""
    yield control_plane.api
    control_plane.reset()


@pytest.fixture
def controller_manager(control_plane, api):
    process = control_plane.start_controller_manager()
    yield process
    process.kill()


@pytest.fixture(scope="session")
def needs_dra(tools):
    if not tools.has_dra:
        pytest.skip("dynamic resource allocation is stable from Kubernetes 1.34")


@pytest.fixture
def claim_controller(needs_dra, control_plane, api):
    from tests.harness.control_plane import CLAIM_CONTROLLER

    process = control_plane.start_controller_manager(CLAIM_CONTROLLER)
    yield process
    process.kill()


@pytest.fixture(scope="module")
def alpha_plane(needs_dra, tools, tmp_path_factory):
    """A control plane with DRA's alpha features. The shared one keeps Kubernetes' defaults."""
    from tests.harness.control_plane import DRA_GATES, ControlPlane

    with ControlPlane(tools, tmp_path_factory.mktemp("alpha"), DRA_GATES) as plane:
        yield plane


@pytest.fixture(scope="session")
def certs(tmp_path_factory):
    """What `kube-extender certs` writes for 127.0.0.1."""
    from tests.harness.extender import make_certs

    return make_certs(tmp_path_factory.mktemp("tls") / "certs")


@pytest.fixture
def page():
    """Name it last: fixtures that are set up after it could not run an event loop."""
    from tests.harness.browser import PROGRAMS, browser_path, open_page

    if not (browser_path() or os.environ.get("CI")):
        pytest.skip(f"NOT TESTED IN A BROWSER: none of {', '.join(PROGRAMS)} is on the PATH")
    with open_page() as opened:
        yield opened
        assert opened.troubles == []


@pytest.fixture
def saved(tmp_path):
    """Writes objects to a new snapshot file, and gives its path."""
    serial = itertools.count()

    def save(*objects):
        path = tmp_path / f"{next(serial)}.json"
        path.write_text("\n".join(map(json.dumps, objects)))
        return path

    return save


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the end of the latest logs with a failure."""
    report = yield
    fixtures = getattr(item, "funcargs", {})
    plane = fixtures.get("alpha_plane") or fixtures.get("control_plane")
    if report.failed and plane:
        logs = sorted(plane.directory.glob("*.log"), key=lambda log: log.stat().st_mtime)
        report.sections.extend((str(log), tail(log, 15)) for log in logs[-LOGS_SHOWN:])
    return report
