from tests.e2e.scheduler.support import bound
from tests.harness.builders import built_in_pod, gang_member, gpu_node, pod


def test_a_gang_waits_for_its_pod_group_then_its_members_then_room_for_all(cluster):
    api = cluster.api
    cluster.given(gpu_node("a"), gpu_node("b"))
    workers = [
        built_in_pod(f"w{i}", gpus=8, labels={"scheduling.x-k8s.io/pod-group": "train"}) for i in range(3)
    ]

    api.create_all(workers[:2])
    api.wait_refused("w0", 'PodGroup "train" of scheduling.x-k8s.io not found')
    group = {"kind": "PodGroup", "metadata": {"name": "train"}, "spec": {"minMember": 3}}
    api.create({"apiVersion": "scheduling.x-k8s.io/v1alpha1", **group})
    api.wait_refused("w0", 'waiting until pod group "train" has 3 pods')
    api.create(workers[2])
    api.wait_refused("w0", "needs 3 pods at once; 2 fit")
    assert bound(api) == {}

    api.create(gpu_node("c"))

    assert sorted(cluster.wait_all_bound(3).values()) == ["a", "b", "c"]


def test_of_two_gangs_that_arrive_interleaved_one_runs_whole_and_the_other_follows(cluster):
    api = cluster.api
    cluster.given(*(gpu_node(name) for name in "abcd"))

    for index in range(3):
        for group in ("red", "blue"):
            api.create(gang_member(group, index, 3, gpus=8))

    api.wait_refused("blue-0", "needs 3 pods at once; 1 fit")
    for index in range(3):
        api.wait_bound(f"red-{index}")
    assert sorted(bound(api)) == ["red-0", "red-1", "red-2"]
    for name in bound(api):
        api.delete("Pod", name)
    assert sorted(cluster.wait_all_bound(3)) == ["blue-0", "blue-1", "blue-2"]


def test_a_gang_preempts_only_once_that_makes_room_for_all_of_it(cluster):
    api = cluster.api
    fixed = pod("fixed", gpus=8, node="b", priorityClassName="priority-100")
    cluster.given(gpu_node("a"), gpu_node("b"), pod("low", gpus=8, node="a"), fixed)

    api.create_all(gang_member("train", index, 2, gpus=8, priority=90) for index in range(2))
    api.wait_refused("train-0", "needs 2 pods at once")
    assert bound(api) == {"low": "a", "fixed": "b"}

    api.delete("Pod", "fixed")

    assert sorted(cluster.wait_all_bound(2)) == ["train-0", "train-1"]
