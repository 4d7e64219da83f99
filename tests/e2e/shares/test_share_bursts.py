"""Whatever strikes a burst of share pods, each starts under its own lock and no card is overfilled."""

from collections import Counter
from contextlib import contextmanager

from tests.e2e.resilience import faults
from tests.e2e.resilience.burst import survive
from tests.harness.share_builders import share_pod, shared_node, tenant
from tests.harness.waiting import wait_until


class QuarterCards:
    """Exactly enough room. kube-scheduler counts ten places on a card, so only we know that four fill it."""

    size = 200

    def __init__(self, plugin):
        self._plugin = plugin

    def objects(self):
        nodes = [shared_node(f"gpu{i}", 2) for i in range(self.size // 8)]
        asks = [{"mib": 4000, "cores": 20}, {"percent": 24}]
        pods = [share_pod(f"share-{i}", **asks[i % 2]) for i in range(self.size)]
        return [*nodes, *pods, tenant("bystander", "gpu1-0", 4000)]

    def disturb(self, api):
        api.delete("Pod", "bystander")

    def assert_not_overcommitted(self, api):
        wait_until(lambda: len(self._grants()) == self.size or self._plugin.faults, "every pod to start")
        assert self._plugin.faults == []
        assert set(Counter(uuid for uuid, _, _ in self._grants()).values()) == {4}

    def probes(self, api):
        used = Counter()
        for uuid, mib, _ in self._grants():
            used[uuid] += mib
        free = {uuid: 16384 - mib for uuid, mib in used.items()}
        for mib in {amount + extra for amount in free.values() for extra in (0, 1)}:
            yield share_pod("probe", mib), {uuid.split("-")[0] for uuid in free if free[uuid] >= mib}

    def _grants(self):
        started = self._plugin.started.copy()
        return [grant for name, grants in started.items() if name != "bystander" for grant in grants]


def then_at_full_speed(fault):
    """Slow writes help the fault to find binds in flight. Afterwards they would only make locks last."""

    @contextmanager
    def strike(replicas):
        with fault(replicas):
            yield
        for replica in replicas.by_name.values():
            replica.proxy.faults.write_delay = 0

    return strike


@faults.every_fault(faults.killed)
def test_no_card_is_overfilled(start_replicas, plugin, fault):
    survive(faults.scene_for(fault, start_replicas), QuarterCards(plugin), then_at_full_speed(fault))


def test_forty_pods_aimed_at_one_node_all_start(sharing, plugin):
    sharing([shared_node("a", 4), *(share_pod(f"share-{i}", 1600) for i in range(40))])

    wait_until(lambda: len(plugin.started) == 40, lambda: f"40 pods, not {len(plugin.started)}", timeout=60)
