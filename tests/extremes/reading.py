"""Every parser that an object meets, and nothing else."""

import functools

from extender.cluster.state import Cluster
from extender.kube.informer import Informer
from extender.model import shapes
from extender.model.incoming import read_incoming
from extender.model.policy import Policy
from extender.rebalance.census import Census
from extender.telemetry.metrics import Metrics
from tests.extremes import objects

WAYS = [(kind, grow) for kind, ways in objects.SIZES.items() for grow in ways]
_metrics = functools.cache(Metrics)


def read(obj):
    """From the bytes of a list to the cluster state, which is returned."""
    census = Census(cluster := Cluster(shared_gpus=True))
    kind = next(each for each in census.kinds() if each.name == obj["kind"])
    (raw,) = kind.decode_page(objects.as_json({"metadata": {}, "items": [obj]}))["items"]
    Informer(None, kind, cluster, _metrics(), 30).put(raw)
    if kind.name == "Pod":
        read_incoming(shapes.conform(raw, shapes.POD, "Pod"), Policy())
    return cluster
