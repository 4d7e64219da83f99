"""Shared cards on the real control plane."""

from datetime import UTC, datetime

import pytest
import yaml

from tests.harness.builders import HOSTNAME, container, gpu_node, pod
from tests.harness.paths import ROOT
from tests.harness.share_builders import ALLOCATED, LOCK, share, share_pod, shared_node, tenant
from tests.harness.waiting import wait_until

FULL = "too few cards with enough free memory"


def on(node):
    return {"nodeSelector": {HOSTNAME: node}}


def cards_given(plugin, name):
    return wait_until(lambda: plugin.started.get(name), lambda: f"{name} to start: {plugin.faults}")


def lock_on(api, node):
    return api.get("Node", node)["metadata"]["annotations"].get(LOCK)


def test_one_cluster_mixes_shared_and_ordinary_nodes(sharing, plugin, api):
    cluster = sharing([shared_node("shared", 2), gpu_node("plain")])
    several = {
        "initContainers": [container("fetch")],
        "containers": [share("a", gpus=2, mib=4000, cores=30), container("b"), share("c", mib=1000)],
    }

    assert cluster.place(pod("several", **several)) == "shared"
    assert cluster.place(pod("large", gpus=4)) == "plain"

    assert [grant[1:] for grant in cards_given(plugin, "several")] == [(4000, 30), (4000, 30), (1000, 0)]
    assert ALLOCATED not in api.get("Pod", "large")["metadata"].get("annotations", {})
    assert lock_on(api, "shared") is None
    wait_until(lambda: api.list("Pod", labelSelector="hami.io/vgpu-node=shared"), "HAMi's label")


def test_the_example_manifests_are_placed(sharing, plugin, api, controller_manager):
    sharing([shared_node("shared"), gpu_node("plain", zone="z")])
    for name in ("shared-gpu", "keep-together"):
        manifest = yaml.safe_load((ROOT / f"examples/pods/{name}.yaml").read_text())
        spec = manifest["spec"].get("template", manifest)["spec"]
        assert spec.pop("schedulerName") == "kube-extender"
        api.create(manifest)

    assert cards_given(plugin, "notebook") == [("shared-0", 4096, 25)]
    wait_until(lambda: list(api.placements().values()).count("plain") == 4, "the job's pods")


def test_a_busy_lock_holds_up_its_own_node_alone(sharing, plugin, api):
    plugin.paused.add("busy")
    cluster = sharing([shared_node("busy"), shared_node("calm")])
    cluster.place(share_pod("first", 1000, **on("busy")))
    api.create(share_pod("second", 1000, **on("busy")))
    wait_until(lambda: cluster.extender.metric("holds", state="binding"), "the second pod's bind")

    cluster.place(share_pod("elsewhere", 1000, **on("calm")))

    assert cards_given(plugin, "elsewhere")
    assert api.placements()["second"] is None
    assert lock_on(api, "busy").endswith(",default,first")
    plugin.paused.clear()
    assert cards_given(plugin, "second")


def test_stale_locks_are_recovered(sharing, plugin):
    now, long_ago = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", "2020-01-01T00:00:00Z"
    locks = {"gone": f"{now},default,deleted", "expired": long_ago, "garbled": "locked"}
    nodes = [shared_node(name, annotations={LOCK: lock}) for name, lock in locks.items()]

    sharing([*nodes, *(share_pod(name, 1000, **on(name)) for name in locks)])

    assert all(cards_given(plugin, name) for name in locks)


def test_the_cards_are_counted_again_after_a_restart(sharing, plugin, api):
    cluster = sharing([shared_node("a"), share_pod("first", 10000)])
    cards_given(plugin, "first")

    cluster.extender.process.kill()
    cluster.prepare()
    api.create(share_pod("second", 10000))

    api.wait_refused("second", FULL)
    api.delete("Pod", "first")
    assert cards_given(plugin, "second") == [("a-0", 10000, 0)]


@pytest.mark.parametrize("enforcement", ["shadow", "passThrough"])
def test_cards_are_fitted_locked_and_annotated_whatever_the_enforcement(sharing, plugin, api, enforcement):
    cluster = sharing([shared_node("a", 2), tenant("resident", "a-0", 10000)])
    log = cluster.extender.process.log
    reloads = log.read_text().count('"reloaded"')
    cluster.extender.write_policy({"enforcement": enforcement})
    wait_until(lambda: log.read_text().count('"reloaded"') > reloads, "the reload")

    api.create(share_pod("fits", 10000, annotations={"kube-extender.io/gpu-models": "H100"}))
    assert cards_given(plugin, "fits") == [("a-1", 10000, 0)]
    api.create(share_pod("surplus", 10000))
    api.wait_refused("surplus", FULL)


def test_the_built_in_scheduler_places_and_preempts_shares(start_replicas, plugin, api, priorities):
    cluster = start_replicas("--scheduler-name=built-in").leader()
    cluster.given(shared_node("a", 2), gpu_node("plain"))

    api.create_all([share_pod(f"share-{i}", 4000, schedulerName="built-in") for i in range(9)])

    wait_until(lambda: len(plugin.started) == 8, "eight pods to start")
    (surplus,) = (name for name, node in api.placements().items() if not node)
    api.wait_refused(surplus, FULL)
    api.create(share_pod("urgent", 8000, schedulerName="built-in", priorityClassName="share-100"))
    assert cards_given(plugin, "urgent")
    assert api.count("Pod") == 8
