"""The manifests in examples/pods, unchanged, each doing what its comment says."""

from collections import Counter, defaultdict

import yaml

from tests.e2e.spread.support import per_domain
from tests.harness.api import path_of
from tests.harness.builders import gpu_node, node
from tests.harness.paths import ROOT

# tests/e2e/shares applies these, on a node with HAMi's device plugin.
APPLIED_ELSEWHERE = {"shared-gpu", "keep-together"}
CARDS = {"a-0": "T4", "a-1": "A10", "a-2": "A100", "b-0": "T4", "b-1": "H100"}
ON_DEMAND = {"karpenter.sh/capacity-type": "on-demand"}
SPOT = {"karpenter.sh/capacity-type": "spot"}


def test_every_example_is_placed_as_it_says(cluster, controller_manager):
    api, pods = cluster.api, 0
    cluster.given(
        *(gpu_node(name, zone=name[0], card=card, gpus=16) for name, card in CARDS.items()),
        node("c-0", zone="c", labels=SPOT),
        node("c-1", zone="c", labels=ON_DEMAND),
    )
    config = cluster.config()
    config["profiles"][0]["schedulerName"] = "kube-extender"
    cluster.start_scheduler(config=config)
    paths = [path for path in (ROOT / "examples/pods").glob("*.yaml") if path.stem not in APPLIED_ELSEWHERE]

    # One at a time, and first the one that looks for idle nodes, so that the outcome is always the same.
    for path in sorted(paths, key=lambda path: (path.stem != "gpu-policy", path)):
        manifest = yaml.safe_load(path.read_text())
        collection = path_of(manifest["kind"], "default")
        api.request("POST", collection, json=manifest, params={"fieldValidation": "Strict"})
        pods += manifest["spec"].get("replicas") or manifest["spec"].get("parallelism", 1)
        cluster.wait_all_bound(pods)

    placed = defaultdict(dict)
    for each in api.list("Pod"):
        name = each["metadata"]["name"]
        placed[each["metadata"].get("labels", {}).get("app", name)][name] = each["spec"]["nodeName"]
    nodes = {example: Counter(placements.values()) for example, placements in placed.items()}
    assert nodes.keys() == {path.stem for path in paths}
    assert nodes["gpu-models"] == nodes["min-compute-capability"] == {"b-1": 1}
    assert nodes["min-gpu-memory"] == {"a-1": 1}
    assert len(nodes["gpu-policy"]) == len(nodes["spread-enough-domains"]) == 2
    assert len(nodes["spread-across-namespaces"]) == 2
    assert per_domain(placed["spread-max-skew"]) == {"a": 2, "b": 2}
    assert nodes["spread-ratio"] == {"c-0": 7, "c-1": 3}
    assert max(nodes["spread-max-per-domain"].values()) == 2
    assert per_domain(placed["spread-relax-after"]) == dict.fromkeys("abc", 1)
