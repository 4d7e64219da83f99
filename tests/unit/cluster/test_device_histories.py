"""Whatever has happened to slices, claims and pods, the count of cards is what a fresh look would give."""

import random

import pytest

from extender.cluster.state import Cluster
from extender.model.dra.pod_claims import by_dra
from extender.model.pod.record import read_pod
from tests.harness.builders import GPU, node, pod, with_uid
from tests.harness.dra_builders import allocated, claim, claiming, nvidia_slice, request
from tests.harness.dra_clusters import claimant, definitions, holding
from tests.harness.in_process.engine import drop, put

NODES = "abc"


def cluster_of(objects):
    cluster = Cluster()
    for raw in objects:
        put(cluster, raw)
    return cluster


def counts(cluster):
    slots = {name: cluster.nodes.slot_of(name) for name in NODES if cluster.nodes.get(name)}
    columns = [
        f(name)
        for name in (GPU, by_dra(GPU))
        for f in (cluster.nodes.allocatable_of, cluster.assumed.requested)
    ]
    demands = {uid: each.demand for uid, each in cluster.pods.items() if each.node in slots}
    return {name: [int(column[slot]) for column in columns] for name, slot in slots.items()}, demands


def in_use(cluster, name="a"):
    return counts(cluster)[0][name][1]


def random_objects(rng):
    on, name = rng.choice(NODES), f"p{rng.randrange(6)}"
    shared = claim(f"shared-{on}", request(count=2))
    return rng.choice(
        [
            [node(on, resources={GPU: rng.choice([0, 0, 2])})],
            [nvidia_slice(on, rng.randint(2, 8), generation=rng.randint(1, 3))],
            holding(name, on, rng.sample(range(8), rng.randint(1, 3))),
            [claiming(pod(name, node=on), claim=shared), allocated(shared, on, "gpu-0", "gpu-1")],
            [shared],
            [pod(name, gpus=1, node=on)],
            definitions(),
        ]
    )


@pytest.mark.parametrize("seed", range(30))
def test_the_count_equals_a_fresh_one(seed):
    rng, cluster, stored = random.Random(seed), Cluster(), {}
    for step in range(80):
        for raw in random_objects(rng):
            key = raw["kind"], raw["metadata"]["name"]
            if rng.random() < 0.75:
                stored[key] = raw
                put(cluster, raw)
            elif stored.pop(key, None):
                drop(cluster, raw)
        passing = read_pod(with_uid(claimant("passing", rng.randint(1, 4))))
        rng.choice([cluster.hold, cluster.expect])(passing, rng.choice(NODES))
        with cluster.what_if(without=rng.sample(sorted(cluster.pods), len(cluster.pods) // 2)):
            counts(cluster)
        cluster.release("passing")
        if step % 10 == 9:
            objects = list(stored.values())
            rng.shuffle(objects)
            assert counts(cluster) == counts(cluster_of(objects))
            assert not cluster.expected.requested(GPU).any()


def test_a_pod_counts_once_from_its_hold_to_the_release_of_its_claim():
    running, made = holding("p", "a", [6, 7])
    cluster = cluster_of(
        [
            *definitions(),
            node("a"),
            nvidia_slice("a"),
            waiting := running | {"spec": running["spec"] | {"nodeName": ""}},
        ]
    )
    history = [in_use(cluster)]
    for step in (
        lambda: cluster.hold(read_pod(with_uid(waiting)), "a"),
        lambda: put(cluster, made),
        lambda: put(cluster, running),
        lambda: drop(cluster, running),
        lambda: drop(cluster, made),
    ):
        step()
        history.append(in_use(cluster))
    assert history == [0, 2, 2, 2, 2, 0]


def test_a_shared_claim_is_freed_only_with_its_last_user():
    users = [claiming(pod(name, node="a"), claim="shared") for name in "pq"]
    shared = allocated(claim("shared", request(count=2)), "a", "gpu-0", "gpu-1", reserved_for=users)
    cluster = cluster_of([*definitions(), node("a"), nvidia_slice("a"), *users, shared])

    with cluster.what_if(without=["p"]):
        assert in_use(cluster) == 2
        with cluster.what_if(without=["q"]):
            assert in_use(cluster) == 0
        assert in_use(cluster) == 2


def test_only_the_newest_generation_of_a_pool_counts():
    old, new = nvidia_slice("a", 8, generation=1), nvidia_slice("a", 4, generation=2)
    cluster = cluster_of([node("a"), new, old])
    assert cluster.nodes.get("a").allocatable[GPU] == 4

    drop(cluster, new)
    assert cluster.nodes.get("a").allocatable[GPU] == 8
    drop(cluster, old)
    assert GPU not in cluster.nodes.get("a").allocatable
