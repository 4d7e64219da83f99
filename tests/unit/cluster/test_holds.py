"""Room that is promised to a pod, however it was promised."""

import json
import logging
import time

import pytest

from extender.cluster.indexes.ledger import BrokenInvariant
from extender.model.node_annotations.reservations import ARRIVALS, RESERVATIONS, await_replacement, reserve
from extender.model.pod.footprint import REQUIRED
from extender.model.pod.record import read_pod
from extender.telemetry.logs import contained
from tests.harness.builders import GPU, WEB, ZONE, annotations, gpu_node, owned, pod, terminating, with_uid
from tests.harness.in_process.cli import answer
from tests.harness.in_process.extender import InProcessExtender

ONE_A_ZONE = {"topologyKey": ZONE, "maxPerDomain": 1, "labelSelector": {"matchLabels": WEB}}
SHUNS_WEB = {"podAntiAffinity": {REQUIRED: [{"topologyKey": ZONE, "labelSelector": {"matchLabels": WEB}}]}}
SEEKS_WEB = {"podAffinity": SHUNS_WEB["podAntiAffinity"]}
every_kind = pytest.mark.parametrize("kinds", ["nominated", "reserved", "nominated and reserved"])


def promised(kinds, **options):
    """Node a, and the waiting pod that its room is for."""
    first, waiting = gpu_node("a", zone="near"), with_uid(pod("first", priority=9, **options))
    if "nominated" in kinds:
        waiting["status"] = {"nominatedNodeName": "a"}
    if "reserved" in kinds:
        reservation = reserve(read_pod(waiting), time.time() + 600)
        first["metadata"]["annotations"] = RESERVATIONS.as_annotation((reservation,))
    return first, waiting


@pytest.fixture
def fitting(saved):
    """How many nodes the pod named rival fits."""
    return lambda *objects: answer("explain", "rival", "--snapshot", saved(*objects))["pods"][0]["fitting"]


@every_kind
@pytest.mark.parametrize(("gpus", "priority", "nodes"), [(4, 9, 1), (5, 9, 0), (5, 10, 1)])
def test_a_promised_pod_counts_once_and_only_against_pods_that_do_not_outrank_it(
    fitting, kinds, gpus, priority, nodes
):
    assert fitting(*promised(kinds, gpus=4), pod("rival", gpus=gpus, priority=priority)) == nodes


@every_kind
def test_its_host_ports_are_kept(fitting, kinds):
    (first, waiting), rival = promised(kinds), pod("rival")
    for each in (waiting, rival):
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]

    assert fitting(first, waiting, rival) == 0


@every_kind
@pytest.mark.parametrize(
    ("theirs", "rivals"),
    [
        ({"affinity": SHUNS_WEB}, {"labels": WEB}),
        ({"labels": WEB}, {"affinity": SHUNS_WEB}),
        ({"labels": WEB}, {"labels": WEB, **annotations(spread=json.dumps(ONE_A_ZONE))}),
    ],
)
def test_it_repels_pods_from_its_whole_zone(fitting, kinds, theirs, rivals):
    others = gpu_node("b", zone="near"), gpu_node("c", zone="far")

    assert fitting(*promised(kinds, **theirs), *others, pod("rival", **rivals)) == 1


@every_kind
def test_it_attracts_no_pod(fitting, kinds):
    assert fitting(*promised(kinds, labels=WEB), pod("rival", affinity=SEEKS_WEB)) == 0


@every_kind
def test_top_does_not_show_its_cards_as_free(saved, kinds):
    (model,) = answer("top", "--snapshot", saved(*promised(kinds, gpus=6)))["models"]

    assert (model["free"], model["stranded"]) == (2, 6)


def test_a_nomination_follows_the_watch_and_is_in_no_total():
    first, waiting = promised("nominated", gpus=8)
    extender = InProcessExtender(first, waiting)
    nominated = extender.cluster.holds.nominated
    assert (nominated["first"].node, extender.cluster.assumed.requested(GPU).sum()) == ("a", 0)

    bound = waiting | {"spec": waiting["spec"] | {"nodeName": "a"}}
    for ending in (waiting | {"status": {}}, terminating(waiting), bound):
        extender.add(waiting)
        assert nominated
        extender.add(ending)
        assert not nominated


def test_the_room_of_a_move_is_the_replacements_alone_and_counts_until_it_arrives():
    evicted, node = read_pod(owned(pod("old", gpus=4), "web")), gpu_node("a")
    node["metadata"]["annotations"] = ARRIVALS.as_annotation((await_replacement(evicted, [], 2**32),))
    extender = InProcessExtender(node, pod("other", gpus=1, node="a"))
    assert extender.filter(pod("rival", gpus=4), ["a"]).passed == []
    assert extender.filter(pod("urgent", gpus=4, priority=1), ["a"]).passed == ["a"]
    assert extender.filter(owned(pod("new", gpus=4), "web"), ["a"]).passed == ["a"]

    extender.add(owned(pod("new", gpus=4, node="a"), "web"))
    assert extender.filter(pod("rival", gpus=3), ["a"]).passed == ["a"]


def test_no_guard_around_one_pod_hides_a_pod_that_counts_twice():
    cluster = InProcessExtender(gpu_node("a"), pod("p", node="a")).cluster
    with pytest.raises(BrokenInvariant), contained(logging.getLogger(), "cannot add", cluster.pods["p"]):
        cluster.assumed.add(cluster.pods["p"])
