"""Every parser that an object meets, and nothing else."""

import functools

from extender.cluster.state import Cluster
from extender.kube.informer import Informer
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.rebalance.state.census import Census
from extender.telemetry.metrics import Metrics
from tests.integration.extremes import objects

WAYS = [(kind, grow) for kind, ways in objects.SIZES.items() for grow in ways]
_metrics = functools.cache(Metrics)


def read(obj):
    """From the bytes of a list to the cluster state, which is returned."""
    census = Census(cluster := Cluster(shared_gpus=True))
    kind = next(each for each in census.kinds() if each.name == obj["kind"])
    (raw,) = kind.decode_page(objects.as_json({"metadata": {}, "items": [obj]}))["items"]
    Informer(None, kind, cluster, _metrics(), 30).put(raw)
    if kind.name == "Pod":
        read_pod_info(conform(raw, object_schema.POD, "Pod"), Policy())
    return cluster
