"""A node: its cards, its pods, the room that is promised on it, and what strands the rest."""

from collections.abc import Iterator
from typing import NamedTuple

from extender.model.gpu.vendors import count_gpus
from extender.model.jobs import short_name
from extender.model.pod.record import Pod
from extender.model.well_known_labels import ZONE
from extender.placement.queueing.line import name_of
from extender.placement.survey.gpu_map import model_title
from extender.ui.outlook import Moment


class Resident(NamedTuple):
    pod: Pod
    gpus: int
    job: str
    team: str | None


class Promise(NamedTuple):
    kind: str
    whom: str
    pod: Pod | None  # one to link to
    gpus: int
    starts_by: float | None = None


def node(now: Moment, name: str) -> dict[str, object] | None:
    cluster = now.cluster
    if not (record := cluster.nodes.get(name)):
        return None
    pods = cluster.assumed.pods_on(cluster.nodes.slot_of(name))
    residents = [
        Resident(p, now.gpus_of(p), short_name(p.job[1]) if p.job else "", now.team_of(p)) for p in pods
    ]
    room = {
        resource: (
            sum(each.pod.demand.get(resource, 0) for each in residents),
            record.allocatable.get(resource, 0),
        )
        for resource in ("cpu", "memory", "pods")
    }
    return {
        "node": record,
        "zone": record.labels.get(ZONE, ""),
        "models": [(model_title(m), cards) for m in now.models for cards in m.nodes if cards.name == name],
        "room": room,
        "residents": sorted(residents, key=lambda each: (-each.gpus, each.pod.full_name)),
        "promises": list(_promises(now, name)),
    }


def _promises(now: Moment, name: str) -> Iterator[Promise]:
    cluster = now.cluster
    if held := cluster.holds.held().get(name):
        members = [cluster.pods[uid] for uid in held.uids if uid in cluster.pods]
        gpus = count_gpus(held.requests, now.engine.policy.gpu.resources)
        starts_by = held.start.timestamp() if held.start else None
        yield Promise("Held", name_of(cluster, held.owner), members[0], gpus, starts_by)
    for kind, pods in (
        ("Reserved", cluster.holds.reserved()),
        ("Nominated", cluster.holds.nominated.values()),
    ):
        for pod in (each for each in pods if each.node == name):
            yield Promise(kind, pod.full_name, cluster.pods.get(pod.uid), now.gpus_of(pod))
