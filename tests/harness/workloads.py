"""Workloads of other projects' controllers, each with a CPU-only leader and workers of 8 GPUs."""

from tests.harness.builders import container


def template(gpus=0, **metadata):
    return {"metadata": metadata, "spec": {"containers": [container(gpus=gpus)]}}


def _object(api_version, kind, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "train"}, "spec": spec}


def jobset(workers, **metadata):
    """The workers are in Jobs of two."""
    jobs = [
        {"name": "driver", "template": {"spec": {"template": template(**metadata)}}},
        {
            "name": "workers",
            "replicas": workers // 2,
            "template": {"spec": {"parallelism": 2, "template": template(8, **metadata)}},
        },
    ]
    return _object("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": jobs})


def leader_worker_set(workers, replicas=1):
    group = {"size": workers + 1, "leaderTemplate": template(), "workerTemplate": template(8)}
    spec = {"replicas": replicas, "leaderWorkerTemplate": group}
    return _object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)


def kubeflow_job(workers, kind="PyTorchJob", specs="pytorchReplicaSpecs", **spec):
    roles = {"Launcher": {"template": template()}, "Worker": {"replicas": workers, "template": template(8)}}
    return _object("kubeflow.org/v1", kind, {specs: roles, **spec})


def ray_cluster(workers, **group):
    groups = [{"groupName": "gpu", "replicas": workers, "template": template(8), **group}]
    spec = {"headGroupSpec": {"template": template()}, "workerGroupSpecs": groups}
    return _object("ray.io/v1", "RayCluster", spec)


def ray_job(workers):
    return _object("ray.io/v1", "RayJob", {"rayClusterSpec": ray_cluster(workers)["spec"]})


def volcano_job(workers, **spec):
    tasks = [
        {"name": "ps", "replicas": 1, "template": template()},
        {"name": "worker", "replicas": workers, "template": template(8)},
    ]
    return _object("batch.volcano.sh/v1alpha1", "Job", {"tasks": tasks, **spec})
