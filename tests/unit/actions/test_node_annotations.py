"""Writers that change one node's annotations at the same time."""

import asyncio
import json

import pytest

from extender.actions.annotation_writer import AnnotationWriter
from extender.actions.reserver import Reserver
from extender.actions.steerer import Steerer
from extender.cli.installed import Settings
from extender.kube.api import Conflict
from extender.kube.kinds import NODES
from extender.model.node_annotations.departures import DEPARTURES, Departure
from extender.model.node_annotations.record_list import expiry
from extender.model.node_annotations.reservations import RESERVATIONS, reserve
from extender.model.pod.info import read_pod_info
from extender.model.pod.record import read_pod
from extender.model.policy import Policy
from tests.harness.builders import node, owned, pod

TRAIN = read_pod(pod("train", gpus=8))


class Nodes:
    """An API server with three nodes. The cache follows it unless it `lags`."""

    def __init__(self):
        self.engine = Settings(Policy()).engine()
        self.cluster = self.engine.cluster
        self.cluster.wall_clock = lambda: 100
        self.cluster.set_pod(TRAIN)
        self.lags = False
        self.before_a_write = []
        self.annotations = {name: {} for name in "abc"}
        self._version = 0
        for name in self.annotations:
            self.annotate(name, {})

    def annotate(self, name, changes):
        self.annotations[name] = {
            key: text for key, text in (self.annotations[name] | changes).items() if text
        }
        self._version += 1
        if not self.lags:
            NODES.put(self.cluster, self._node(name))

    async def read(self, _kind, name):
        return self._node(name)

    async def patch(self, _kind, name, _namespace, changes):
        if self.before_a_write:
            self.before_a_write.pop()()
        if changes["metadata"]["resourceVersion"] != str(self._version):
            raise Conflict("changed")
        self.annotate(name, changes["metadata"]["annotations"])

    def _node(self, name):
        made = node(name)
        made["metadata"] |= {"annotations": self.annotations[name], "resourceVersion": str(self._version)}
        return made


def departure(uid, to="b", until=200, controller="ReplicaSet/web", **fields):
    return Departure(
        expires=expiry(until), namespace="default", controller=controller, uid=uid, to=to, **fields
    )


def test_a_renewal_never_shortens_a_reservation():
    nodes = Nodes()
    for until in (900, 200):
        asyncio.run(Reserver(AnnotationWriter(nodes), nodes.cluster).reserve("a", reserve(TRAIN, until)))
    assert RESERVATIONS.read(nodes.annotations["a"]) == (reserve(TRAIN, 900),)


def test_a_sweep_spares_a_renewal_that_it_has_not_seen():
    nodes = Nodes()
    nodes.annotate("a", RESERVATIONS.as_annotation((reserve(TRAIN, 50),)))
    nodes.lags = True
    nodes.annotate("a", renewed := RESERVATIONS.as_annotation((reserve(TRAIN, 900),)))
    asyncio.run(Reserver(AnnotationWriter(nodes), nodes.cluster).sweep())
    assert nodes.annotations["a"] == renewed


def test_the_last_moves_acknowledgement_does_not_serve_the_next():
    nodes = Nodes()
    nodes.annotate("a", DEPARTURES.as_annotation((departure("first", acknowledged=True),)))
    nodes.lags = True
    assert not asyncio.run(Steerer(AnnotationWriter(nodes), nodes.cluster).begin("a", departure("second"), 0))


def test_ending_a_move_keeps_what_another_writer_added_meanwhile():
    nodes, ours, theirs = Nodes(), departure("ours"), departure("theirs")
    nodes.annotate("a", DEPARTURES.as_annotation((ours,)))
    nodes.before_a_write.append(lambda: nodes.annotate("a", DEPARTURES.as_annotation((ours, theirs))))
    asyncio.run(Steerer(AnnotationWriter(nodes), nodes.cluster).end("a", "ours"))
    assert DEPARTURES.read(nodes.annotations["a"]) == (theirs,)


def test_the_latest_departure_of_a_controller_steers():
    nodes, replica = Nodes(), pod("web-x")
    replica = owned(replica, "web")
    nodes.annotate("a", DEPARTURES.as_annotation((departure("left over", to="b", until=200),)))
    others = departure("another's", to="a", until=400, controller="ReplicaSet/db")
    nodes.annotate("b", DEPARTURES.as_annotation((departure("now", to="c", until=300), others)))

    pod_info, slots = read_pod_info(replica, nodes.engine.policy), nodes.cluster.nodes.slots_of(list("abc"))
    (points,) = (
        part.points for part in nodes.engine.score_parts(pod_info, slots) if part.name == "rebalancing"
    )
    assert points.tolist() == [50, 0, 100]


@pytest.mark.parametrize("annotation", [RESERVATIONS, DEPARTURES])
@pytest.mark.parametrize("odd", [None, 7, "text", [], {}, {"version": 2}, {"expires": "soon"}])
def test_an_unreadable_entry_does_not_void_the_others(annotation, odd):
    good = reserve(TRAIN, 900) if annotation is RESERVATIONS else departure("ours")
    entries = json.loads(annotation.as_annotation((good,))[annotation.key])

    assert annotation.read({annotation.key: json.dumps([odd, *entries, odd])}) == (good,)


def test_a_write_keeps_a_later_releases_entry_and_drops_a_broken_one():
    nodes, later = Nodes(), {"version": 2, "job": "train"}
    nodes.annotate("a", {RESERVATIONS.key: json.dumps([later, {"uid": 7}])})
    reserver = Reserver(AnnotationWriter(nodes), nodes.cluster)
    asyncio.run(reserver.reserve("a", reserve(TRAIN, 900)))
    asyncio.run(reserver.cancel("a", TRAIN.uid))

    assert json.loads(nodes.annotations["a"][RESERVATIONS.key]) == [later]
