"""Clusters of H100 nodes on which teams compete."""

from extender.model.gpu.parts import to_gpus
from extender.model.policy import Policy
from tests.harness.builders import gpu_nodes
from tests.harness.in_process.jobs import InProcessJobs
from tests.harness.team_builders import teams

KUEUE = {"labels": {"kueue.x-k8s.io/podset": "main"}}
LEAVE_TO_KUEUE = {"kueue": {"leaveAdmittedPods": True}}


def h100(names, **options):
    return gpu_nodes(names, card="H100", **options)


def sharing(listed, *objects, evict_for=(), shared_gpus=False, **settings):
    policy = teams(*listed, **settings)
    return InProcessJobs(*objects, evict_for=evict_for, shared_gpus=shared_gpus, policy=policy)


def reclaiming(listed, *objects, evict_for=("teams",), **settings):
    return sharing(listed, *objects, evict_for=evict_for, **settings).wait()


def reload(rig, *listed, **settings):
    rig.service.engine.policy = Policy.model_validate(teams(*listed, **settings))


def used(rig):
    """GPUs by team and model, without the zeros."""
    usage = rig.service.engine.teams
    quotas = (quota for each in usage.membership.quotas.values() for quota in each)
    return {(quota.team, quota.label): to_gpus(n) for quota in quotas if (n := usage.used(quota))}
