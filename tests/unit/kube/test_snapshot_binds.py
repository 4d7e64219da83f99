import asyncio
import json

from extender.actions.attempts import Attempts
from extender.actions.binder import Binder
from extender.actions.leadership import Alone
from extender.cluster.state import Cluster
from extender.kube.api import Binding
from extender.kube.cache import FixedCache
from extender.kube.snapshot import Snapshot
from extender.model.policy import Policy
from extender.placement.engine import Engine
from extender.telemetry.metrics import Metrics
from tests.harness.share_builders import share_pod, shared_node


def test_a_snapshots_node_takes_share_after_share_with_no_plugin_to_unlock_it(tmp_path):
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps([shared_node("a"), share_pod("p", 4000), share_pod("q", 4000)]))
    cluster = Cluster(shared_gpus=True)
    engine, api = Engine(cluster, Policy(), offline=True), Snapshot(path, cluster)
    binder = Binder(engine, api, FixedCache(), Attempts(cluster.clock), Alone(), Metrics())

    async def bind_both():
        for name in "pq":
            await binder.bind(Binding("default", name, "", "a"))

    asyncio.run(bind_both())
    assert [[use.card for use in pod.shares.uses] for pod in cluster.pods.values()] == [["a-0"], ["a-0"]]
