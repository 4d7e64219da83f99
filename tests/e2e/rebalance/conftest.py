import pytest

from extender.install.scheduler_config import SchedulerConfig
from tests.e2e.rebalance.cluster import PACKER, STOCK, ClusterWithControllers, ScriptedProxy
from tests.e2e.rebalance.rebalancer import Rebalancer
from tests.harness.control_plane import CONTROLLERS, ControlPlane
from tests.harness.extender import Extender
from tests.harness.kubelet import Kubelet

_PACKING = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
_STOCK_PROFILES = [
    {"schedulerName": STOCK},
    {
        "schedulerName": PACKER,
        "pluginConfig": [_PACKING],
        "plugins": {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesFit"}]}},
    },
]


@pytest.fixture(scope="package")
def control_plane(tools, tmp_path_factory):
    """Not the shared one, where other tests' extenders would acknowledge our moves."""
    with ControlPlane(tools, tmp_path_factory.mktemp("moves")) as plane:
        yield plane


@pytest.fixture(scope="package")
def controllers(control_plane):
    return control_plane.start_controller_manager(f"{CONTROLLERS},daemonset")


@pytest.fixture(scope="package")
def extender(control_plane, certs):
    """With a kube-scheduler that calls it, and another that does not."""
    log = control_plane.new_path("extender", ".log")
    with Extender(log, certs, "--kubeconfig", control_plane.kubeconfig) as serving:
        control_plane.start_scheduler(SchedulerConfig(url=serving.url, certs=certs / "client").document())
        control_plane.start_scheduler({"profiles": _STOCK_PROFILES})
        yield serving


@pytest.fixture
def cluster(control_plane, controllers, extender):
    try:
        with Kubelet(control_plane) as kubelet:
            yield ClusterWithControllers(control_plane.api, kubelet)
    finally:
        ClusterWithControllers.clear(control_plane)


@pytest.fixture
def rebalancer(control_plane, cluster, monkeypatch):
    monkeypatch.setattr("extender.cli.rebalance.configure_logging", lambda _: None)
    with Rebalancer(control_plane) as made:
        yield made


@pytest.fixture
def proxy(control_plane, rebalancer):
    """Stands between the rebalancer and the API server."""
    with ScriptedProxy(control_plane) as running:
        rebalancer.kubeconfig = running.kubeconfig
        yield running
