"""Clusters so large that kube-scheduler would show the extender only a sample."""

import pytest

from tests.harness.builders import WEB, annotations, gpu_node, pod, spread_constraint
from tests.harness.cluster import FULL_NODES, NAMES, NUDGED, URGENT, refusals


def test_an_urgent_pod_preempts_only_on_the_three_usable_nodes_of_a_thousand(cluster):
    usable = {"gpu-0250", "gpu-0500", "gpu-0750"}
    names = [f"gpu-{i:04}" for i in range(1000)]
    cluster.given(
        *(gpu_node(name, card="H100" if name in usable else "T4") for name in names),
        *(pod(f"{name}-hog", gpus=8, node=name) for name in names),
    )

    # Both wire forms share the cluster, which takes longer to build than to test.
    chosen = set()
    for number, form in enumerate([NAMES, FULL_NODES]):
        cluster.start_scheduler(*form)
        chosen.add(cluster.place(pod(f"urgent-{number}", gpus=8, **URGENT, **annotations(gpu_models="H100"))))
        cluster.stop_scheduler()

        assert chosen <= usable
        survivors = cluster.api.placements()
        assert {name for name in names if f"{name}-hog" not in survivors} == chosen


@pytest.mark.long
class TestFiveThousandNodes:
    # Past the first two default samples, of 500 nodes each.
    USABLE = ("gpu-1200", "gpu-1201", "gpu-1202")

    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, clusters):
        def numbered(number):
            name = f"gpu-{number:04}"
            if name in cls.USABLE:
                return gpu_node(name, card="H100", zone="a")
            memory = {"nvidia.com/gpu.memory": str(10_000 + number)}
            return gpu_node(name, card="T4", gpus=1 + number % 8, labels=memory, zone="ab"[number == 4999])

        cluster = clusters["rechecking"].prepare()
        cluster.given(*map(numbered, range(5000)))
        yield cluster
        cluster.tidy()

    @pytest.fixture
    def cluster(self, fleet, control_plane):
        yield fleet
        fleet.stop_scheduler()
        for name in fleet.api.placements():
            fleet.api.delete("Pod", name)

    def test_the_printed_profile_offers_every_node_at_once(self, cluster):
        tap = cluster.start_tapped_scheduler()

        assert cluster.place(pod("picky", gpus=1, **annotations(gpu_models="H100"))) in self.USABLE
        assert [len(call.request["NodeNames"]) for call in tap.calls("filter")] == [5000]

    def test_a_pod_is_nudged_until_the_default_sample_holds_a_usable_node(self, cluster):
        tap = cluster.start_tapped_scheduler("--percentage-of-nodes-to-score=0")

        assert cluster.place(pod("picky", gpus=1, **annotations(gpu_models="H100"))) in self.USABLE
        assert tap.calls("filter")[0].reply["NodeNames"] == []
        assert NUDGED in cluster.api.get("Pod", "picky")["metadata"]["annotations"]

    def test_spread_counts_nodes_outside_the_sample(self, cluster):
        hard = [spread_constraint(WEB)]
        new, _ = cluster.given(
            pod("second", labels=WEB, topologySpreadConstraints=hard),
            pod("first", labels=WEB, node="gpu-3000"),
        )

        # Neither the first pod's node nor the only node of the empty zone is in this sample.
        sample = [f"gpu-{i:04}" for i in range(500)]
        assert sorted(refusals(cluster.extender.filter(new, sample))) == sample
        assert cluster.extender.filter(new, ["gpu-4999"])["NodeNames"] == ["gpu-4999"]

    def test_refusing_thousands_of_different_nodes_makes_a_short_message(self, cluster):
        tap = cluster.start_tapped_scheduler()

        cluster.api.create(pod("greedy", gpus=1, **annotations(min_gpu_memory="200Gi")))
        message = cluster.api.wait_refused("greedy", "0/5000 nodes")

        refused = refusals(tap.calls("filter")[0].reply)
        assert len(refused) == 5000
        (reason,) = set(refused.values())
        assert f"5000 {reason}" in message
        assert len(message) < 400
