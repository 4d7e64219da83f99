"""The annotations that HAMi's plugin writes and reads."""

import json
import random

import pytest

from extender.model.gpu.shared_cards import SharedCard, read_shared_cards
from extender.model.gpu.shares import read_shares
from extender.model.node_annotations import reservations
from tests.harness.builders import container, pod
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.share_builders import (
    ALLOCATED,
    REGISTER,
    RESERVATIONS,
    card,
    share,
    share_pod,
    shared_node,
)

SCORES = "hami.io/node-nvidia-score"
SEVEN = "GPU-a,10,16384,100,NVIDIA-Tesla T4,0,true:GPU-b,5,32768,200,NVIDIA-Tesla T4,1,false:"
NINE = "GPU-b,5,32768,200,NVIDIA-Tesla T4,1,false,1,hami-core:"
NINE += "GPU-a,10,16384,100,NVIDIA-Tesla T4,0,true,0,hami-core:"
JSON = json.dumps(
    [
        {"id": "GPU-b", "index": 1, "count": 5, "devmem": 32768, "devcore": 200, "type": "NVIDIA-Tesla T4"}
        | {"numa": 1, "mode": "hami-core", "migProfiles": []},
        card("GPU-a"),
    ]
)
RESERVED = (
    '[{"version":1,"uid":"u","priority":100,"expires":"2999-01-02T03:04:05Z","requests":{"cpu":100},'
    '"cards":[{"id":"GPU-a","memory":100,"cores":0,"containers":1}]}]'
)


@pytest.mark.parametrize("text", [SEVEN, NINE, JSON], ids=["7 fields", "9 fields", "JSON"])
def test_each_registration_format_gives_the_same_cards(text):
    assert read_shared_cards({REGISTER: text}) == (
        SharedCard("GPU-a", "NVIDIA-Tesla T4", "hami-core", 0, True, 16384, 100, 10),
        SharedCard("GPU-b", "NVIDIA-Tesla T4", "hami-core", 1, False, 32768, 200, 5),
    )


@pytest.mark.parametrize("text", ["[", "[1, null]", "GPU-a,10", '[{"id": "a", "devmem": -1}]'])
def test_a_node_with_an_unreadable_registration_takes_no_gpu_pod(text):
    placer = InProcessEngine(shared_node("a", annotations={REGISTER: text}))
    assert (placer.outcome(pod("p", gpus=1)), placer.outcome(pod("p"))) == ("never", "fits")


@pytest.mark.parametrize("uuid", ["a,b", "a:b", "a;b", "a[0]", ""])
def test_a_card_whose_id_would_not_survive_the_device_list_is_not_used(uuid):
    assert InProcessEngine(shared_node("a", [card(uuid)])).outcome(share_pod("p", 100)) == "never"


def test_the_device_list_has_a_segment_for_every_container_with_init_containers_first():
    placer = InProcessEngine(shared_node("a", [card("GPU-a"), card("GPU-b")]))
    containers = [share(gpus=2, mib="4k", cores=30), container("plain")]

    text = placer.device_list(pod("p", initContainers=[container("init")], containers=containers))

    assert text == ";GPU-a,NVIDIA,4000,30:GPU-b,NVIDIA,4000,30:;;"


@pytest.mark.parametrize(
    ("ask", "written"),
    [
        ({}, "16384,0"),
        ({"percent": 33}, "5406,0"),
        ({"percent": 150, "cores": 150}, "16384,100"),
        ({"mib": 100, "percent": 50}, "100,0"),
        ({"mib": 0, "percent": 50}, "8192,0"),
        ({"cores": 20}, "16384,20"),
    ],
)
def test_memory_is_written_as_resolved_mebibytes(ask, written):
    assert InProcessEngine(shared_node("a")).device_list(share_pod("p", **ask)) == f"a-0,NVIDIA,{written}:;"


@pytest.mark.parametrize("text", ["x,NVIDIA,5,1:;", ";;x,NVIDIA,5,1:;;", "x[1g-0],NVIDIA,5,1:"])
def test_missing_and_surplus_segments_are_tolerated(text):
    spec = {"containers": [container("plain"), share(mib=5)]}
    assert read_shares({ALLOCATED: text}, spec, {}).uses == (("x", 5, 1, 1),)


@pytest.mark.parametrize(
    ("init", "phase", "mib"),
    [({}, "Pending", 9000), ({}, "Running", 2000), ({"restartPolicy": "Always"}, "Running", 11000)],
    ids=["starting", "started", "sidecar"],
)
def test_an_init_container_counts_until_the_pod_runs_and_a_sidecar_always(init, phase, mib):
    spec = {"initContainers": [share(mib=9000, **init)], "containers": [share(mib=2000)]}
    (use,) = read_shares({ALLOCATED: "x,NVIDIA,9000,0:;x,NVIDIA,2000,0:;"}, spec, {"phase": phase}).uses
    assert use.memory == mib


def test_a_reservation_from_a_later_release_may_have_further_keys():
    (reservation,) = reservations.RESERVATIONS.read(
        {RESERVATIONS: RESERVED.replace('"uid"', '"why":"x","uid"')}
    )
    assert (reservation.uid, reservation.cards[0].memory) == ("u", 100)


def test_mangled_annotations_never_raise_and_what_passes_gets_cards():
    dice = random.Random(1)
    junk = [*',:;[]{}"-', "null", "1e999", "9" * 30, "[]", "{}", "true", "٣", "\0", "1.5", '""']
    scores = '[{"uuid":"GPU-a","score":{"GPU-b":220}}]'

    def mangled(text):
        for _ in range(dice.randrange(3)):
            at = dice.randrange(len(text))
            text = text[:at] + dice.choice(junk) + text[at + dice.choice((0, 1, 2, 5)) :]
        return text

    passed = 0
    for _ in range(600):
        marks = {REGISTER: dice.choice((SEVEN, NINE, JSON)), SCORES: scores, RESERVATIONS: RESERVED}
        placer = InProcessEngine(
            shared_node("a", annotations={key: mangled(text) for key, text in marks.items()}),
            share_pod("old", 100, node="a", annotations={ALLOCATED: mangled("GPU-a,NVIDIA,4000,30:;")}),
            pod("u"),
        )
        probe = share_pod("p", 100, annotations={"nvidia.com/use-gputype": mangled("T4, A100")})
        if placer.outcome(probe) == "fits":
            passed += 1
            assert placer.best(probe) == {"a"}
            assert placer.cards(probe)
    assert 100 < passed < 600
