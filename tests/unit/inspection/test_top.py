import pytest

from extender.model.errors import InvalidInput
from tests.harness.builders import GPU, gpu_node, node, pod
from tests.harness.in_process.cli import answer, invoke
from tests.harness.share_builders import with_cards, with_share


def taint(key):
    return [{"key": key, "effect": "NoSchedule"}]


def counts(model):
    return {
        n["name"]: (n["used"], n["partlyUsed"], n["free"], n["stranded"], n["strandedBy"])
        for n in model["nodes"]
    }


def test_idle_cards_that_no_pod_could_reach_are_stranded(saved):
    cluster = saved(
        gpu_node("dedicated", taints=taint(GPU)),
        gpu_node("cordoned", unschedulable=True),
        gpu_node("down", taints=taint("node.kubernetes.io/not-ready")),
        gpu_node("starved"),
        gpu_node("shrunk", gpus=6),
        pod("hungry", gpus=1, cpu=29, node="starved"),
        pod("early", gpus=8, node="shrunk"),
        pod("small", gpus=2, cpu=2, memory="8Gi", node="dedicated"),
    )
    (model,) = answer("top", "--snapshot", cluster)["models"]
    assert counts(model) == {
        "dedicated": (2, 0, 6, 0, None),
        "starved": (1, 0, 3, 4, "Insufficient cpu"),
        "cordoned": (0, 0, 0, 8, "node(s) were unschedulable"),
        "down": (0, 0, 0, 8, "node(s) had untolerated taint(s)"),
        "shrunk": (6, 0, 0, 0, None),
    }
    assert (model["gpus"], model["used"], model["free"], model["stranded"]) == (38, 9, 9, 20)
    assert "6 GPU 30 CPU 120Gi" in invoke("top", "--snapshot", cluster).stdout
    assert answer("top", "--snapshot", cluster, "--cpu-per-gpu", "10")["models"][0]["free"] == 3


def test_shared_cards_count_as_cards_and_not_as_slots(saved):
    cluster = saved(with_cards(gpu_node("a", gpus=20)), with_share(pod("x", node="a"), 4000, card=0))
    (model,) = answer("top", "--snapshot", cluster, "--shared-gpus")["models"]
    assert counts(model) == {"a": (0, 1, 1, 0, None)}


def test_five_thousand_nodes_fit_on_a_screen_and_none_is_lost(saved):
    nodes = [gpu_node(f"n{index}", card=("T4", "A10", "A100", "H100")[index % 4]) for index in range(5000)]
    pods = [pod(f"p{index}", gpus=index % 9, node=f"n{index}") for index in range(900)]
    nodes[-1]["spec"]["unschedulable"] = True
    lines = invoke("top", "--snapshot", saved(*nodes, *pods)).stdout.splitlines()
    assert len(lines) < 48
    assert any("n4999" in line and "unschedulable" in line for line in lines)
    assert max(map(len, lines)) <= 80
    assert sum(int(line.split()[0].replace(",", "")) for line in lines if " nodes" in line) == 4999


def test_every_node_can_be_listed(saved):
    text = invoke("top", "--all", "--snapshot", saved(*(gpu_node(f"n{index}") for index in range(40)))).stdout
    assert text.count("\n  n") == 40


def test_a_cluster_without_gpus_is_said_to_have_none(saved):
    assert "No node has an allocatable GPU" in invoke("top", "--snapshot", saved(node("a"))).stdout


def test_a_snapshot_cannot_be_watched(saved):
    with pytest.raises(InvalidInput, match="needs a live cluster"):
        invoke("top", "--watch", "--snapshot", saved(node("a")))
