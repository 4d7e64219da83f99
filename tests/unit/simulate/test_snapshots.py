"""A saved cluster as a workload."""

import json

import pytest

from extender.model.errors import InvalidInput
from extender.model.policy import Policy
from extender.simulate.snapshot import read_snapshot
from extender.simulate.workload import Machine, PodType
from tests.harness.builders import CARDS, gpu_node, node, pod
from tests.unit.simulate.support import placements

T4 = CARDS["T4"][0]


def save(folder, *objects):
    (folder / "cluster.json").write_text(json.dumps({"kind": "List", "items": objects}))
    return folder / "cluster.json"


def with_metadata(raw, **fields):
    return raw | {"metadata": raw["metadata"] | fields}


def test_nodes_are_emptied_of_all_but_their_daemons(tmp_path):
    owner = {"kind": "DaemonSet", "name": "agent", "controller": True}
    path = save(
        tmp_path,
        gpu_node("a", gpus=2, card="T4", cpu=8, memory="8Gi"),
        gpu_node("cordoned", unschedulable=True),
        with_metadata(pod("agent", cpu=1, memory="1Gi", node="a"), ownerReferences=[owner]),
        pod("running", gpus=2, cpu=2, memory="1Gi", node="a"),
        pod("done", gpus=1, node="a") | {"status": {"phase": "Succeeded"}},
    )

    workload = read_snapshot(path, Policy())

    assert workload.machines == [Machine("a", 7000, 7168, 2, T4)]
    assert workload.pods == [("default/running", PodType(2000, 1024, 2, 1000))]


def test_pods_come_oldest_first_and_keep_to_the_models_that_accept_them(tmp_path):
    pods = [
        pod("large", gpus=1, node="small", annotations={"kube-extender.io/min-gpu-memory": "40Gi"}),
        pod("selects", gpus=1, nodeSelector={"nvidia.com/gpu.product": T4}),
        pod("nowhere", gpus=1, nodeSelector={"pool": "gone"}),
        pod("web", cpu=20),
    ]
    dated = [
        with_metadata(each, creationTimestamp=f"2026-01-0{9 - n}T00:00:00Z") for n, each in enumerate(pods)
    ]
    path = save(tmp_path, gpu_node("small", card="T4", cpu=4), gpu_node("big", cpu=4), node("plain"), *dated)

    rows, _ = placements(tmp_path, "--snapshot", path, "--as-given", "--policies", "kube-extender")

    assert [(row["name"], row["node"]) for row in rows] == [
        ("default/web", "plain"),
        ("default/nowhere", ""),
        ("default/selects", "small"),
        ("default/large", "big"),
    ]


def test_a_share_keeps_its_part_of_a_card_and_stays_on_nodes_that_share(tmp_path):
    register = "".join(f"GPU-{index},10,16000,100,NVIDIA-L4,0,true:" for index in range(2))
    shared = with_metadata(
        gpu_node("shared", gpus=20), annotations={"hami.io/node-nvidia-register": register}
    )
    pods = []
    for number, asks in enumerate(({"gpumem": 4000}, {"gpumem-percentage": 10, "gpucores": 30}, {})):
        pods.append(pod(f"p{number}", gpus=1))
        limits = pods[-1]["spec"]["containers"][0]["resources"]["limits"]
        limits |= {f"nvidia.com/{key}": str(value) for key, value in asks.items()}

    workload = read_snapshot(save(tmp_path, shared, gpu_node("ordinary"), *pods), Policy())

    assert [machine.cards for machine in workload.machines] == [2, 8]
    assert [(pod_type.per_card, pod_type.models) for _, pod_type in workload.pods] == [
        (250, ("NVIDIA-L4",)),
        (300, ("NVIDIA-L4",)),
        (1000, ()),
    ]


def test_a_snapshot_without_nodes_says_how_to_save_one(tmp_path):
    with pytest.raises(InvalidInput, match=r"cluster\.json: holds no schedulable Node; save it with"):
        read_snapshot(save(tmp_path, pod("p", gpus=1)), Policy())
