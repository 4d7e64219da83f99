"""What the chart renders for the rebalancer."""

import pytest
import yaml

from extender.kube.catalog_kinds import FOR_REBALANCING
from extender.rebalance.policy.loading import read_rebalance_policy
from tests.e2e.delivery.support import DRA_READING, NO_JOBS, container_of, picked, write_files
from tests.harness.process import Failed

NAME = "kube-extender"
REBALANCER = "kube-extender-rebalancer"
ON = {"enabled": True}
POLICY = {
    "profiles": [
        {
            "pluginConfig": [{"name": "PodLifeTime", "args": {"maxPodLifeTimeSeconds": 2_592_000}}],
            "plugins": {"deschedule": {"enabled": ["PodLifeTime"]}},
        }
    ]
}
STAYING = {"kind": "Deployment", "apply": True, "deletionCosts": True}
UNSEEN = {"policy": {}, "existingConfigMap": "ours", "tokenSecret": "monitoring/token"}

READING = {
    (verb, kind.group_version.rpartition("/")[0], kind.plural)
    for kind in FOR_REBALANCING
    for verb in ("list", "watch")
} | {(verb, "resource.k8s.io", resource) for verb, resource in DRA_READING}
MOVING = {
    ("get", "", "nodes"),
    ("patch", "", "nodes"),
    ("create", "", "pods/eviction"),
    ("create", "", "events"),
    ("get", "apps", "replicasets/scale"),
    ("get", "apps", "statefulsets/scale"),
    ("get", "", "replicationcontrollers/scale"),
}
LEASING = {
    ("create", "coordination.k8s.io", "leases", "lab"),
    *((verb, "coordination.k8s.io", "leases", "lab", REBALANCER) for verb in ("get", "update")),
}
MEASURING = {("list", "metrics.k8s.io", "nodes"), ("list", "metrics.k8s.io", "pods")}
TOKEN = {("get", "", "secrets", "monitoring", "token")}


def render(helm, rebalancer, release=NAME, **values):
    common = {"tls": {"source": "certManager"}, "monitoring": {"serviceMonitor": ON}}
    values["rebalancer"] = ON | {"policy": POLICY} | rebalancer
    return helm.render(common | values, release=release, namespace="lab")


def with_providers(*providers):
    return {"policy": POLICY | {"metricsProviders": list(providers)}}


def prometheus(**secret):
    address = {"url": "http://prometheus.example.com", "authToken": {"secretReference": secret}}
    return {"source": "Prometheus", "prometheus": address}


def job_of(objects):
    return objects["CronJob", REBALANCER]["spec"]["jobTemplate"]


def granted(objects, account):
    """Each right as (verb, group, resource), followed by any namespace and name that confine it."""
    roles = [
        objects[binding["roleRef"]["kind"], binding["roleRef"]["name"]]
        for binding in objects.values()
        if any(subject["name"] == account for subject in binding.get("subjects", ()))
    ]
    return {
        (verb, group, resource, *filter(None, (role["metadata"].get("namespace"), name)))
        for role in roles
        for rule in role["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [None])
    }


@pytest.mark.parametrize(
    ("rebalancer", "acknowledges"),
    [({"enabled": False, "apply": True}, False), ({"kind": "None", "policy": {}}, True)],
    ids=["off", "run by hand"],
)
def test_nothing_runs_when_it_is_off_or_of_no_kind(helm, rebalancer, acknowledges):
    objects = render(helm, rebalancer, policy=NO_JOBS)

    assert [name for _, name in objects if "rebalancer" in name] == []
    assert (("patch", "", "nodes") in granted(objects, NAME)) == acknowledges


@pytest.mark.parametrize(
    ("rebalancer", "beyond_reading"),
    [
        ({}, set()),
        ({"kind": "Deployment"}, set()),
        ({"apply": True}, MOVING),
        (STAYING, MOVING | LEASING | {("patch", "", "pods")}),
        (with_providers({"source": "KubernetesMetrics"}), MEASURING),
        ({"policy": POLICY | {"metricsCollector": ON}}, MEASURING),
        (with_providers(prometheus(namespace="monitoring", name="token")), TOKEN),
        (UNSEEN, MEASURING | TOKEN),
    ],
    ids=["plans", "keeps planning", "applies", "keeps applying", "usage", "collector", "token", "unseen"],
)
def test_each_account_has_only_the_rights_that_the_values_call_for(helm, rebalancer, beyond_reading):
    objects = render(helm, rebalancer, policy=NO_JOBS)

    assert granted(objects, REBALANCER) == READING | beyond_reading
    assert (("patch", "", "nodes") in granted(objects, NAME)) == ("apply" in rebalancer)


def test_the_policy_reaches_a_file_that_the_rebalancer_reads(helm, tmp_path):
    policy = POLICY | {"maxNoOfPodsToEvictTotal": 0}
    files = render(helm, {"policy": policy})["ConfigMap", REBALANCER]["data"]

    read = read_rebalance_policy(write_files(tmp_path, files) / "policy.yaml")
    assert ([each.name for each in read.enabled], read.warnings) == (["PodLifeTime"], [])
    assert policy.items() <= yaml.safe_load(files["policy.yaml"]).items()


def test_an_existing_config_map_is_mounted_in_place_of_the_charts(helm):
    objects = render(helm, UNSEEN)

    volumes = job_of(objects)["spec"]["template"]["spec"]["volumes"]
    assert [volume["configMap"]["name"] for volume in volumes] == ["ours", f"{NAME}-policy"]
    assert ("ConfigMap", REBALANCER) not in objects


def test_runs_never_overlap_or_retry_and_are_locked_down_like_the_extender(helm):
    objects = render(helm, {})
    job = job_of(objects)

    assert objects["CronJob", REBALANCER]["spec"]["concurrencyPolicy"] == "Forbid"
    assert (job["spec"]["backoffLimit"], job["spec"]["template"]["spec"]["restartPolicy"]) == (0, "Never")
    assert (
        container_of(job)["securityContext"] == container_of(objects["Deployment", NAME])["securityContext"]
    )
    assert "ingress" not in objects["NetworkPolicy", REBALANCER]["spec"]


def test_it_filters_as_the_extender_does_and_steers_for_each_scheduler_of_the_chart(helm):
    objects = render(
        helm,
        {"extraArgs": ["--parallel-moves=2"]},
        nodePool="pool in (a, b)",
        sharedGpus=ON,
        scheduler={"name": "gpu"},
        builtInScheduler=ON | {"name": "solo"},
    )

    shared = ["--config=/etc/extender-policy/policy.yaml", "--node-selector=pool in (a, b)", "--shared-gpus"]
    own = ["--steered-scheduler=solo", "--steered-scheduler=gpu", "--parallel-moves=2"]
    assert container_of(job_of(objects))["args"][2:] == ["--no-release", *shared, *own]
    assert set(shared) <= set(container_of(objects["Deployment", NAME])["args"])


def test_named_schedulers_replace_the_charts(helm):
    objects = render(helm, STAYING | {"steeredSchedulers": ["default-scheduler"]})

    arguments = container_of(objects["Deployment", REBALANCER])["args"]
    assert [each for each in arguments if "steered" in each] == ["--steered-scheduler=default-scheduler"]
    assert {"--apply", "--deletion-costs"} <= set(arguments)


def test_it_is_scraped_as_a_job_of_its_own_and_no_selector_of_the_extender_picks_it(helm):
    objects = render(helm, STAYING)
    pods = {name: objects["Deployment", name]["spec"]["template"] for name in (NAME, REBALANCER)}
    services = {name: obj for (kind, name), obj in objects.items() if kind == "Service"}

    scraped = picked(objects["ServiceMonitor", NAME]["spec"]["selector"]["matchLabels"], services)
    assert {job: picked(services[job]["spec"]["selector"], pods) for job in scraped} == {
        f"{NAME}-metrics": [NAME],
        REBALANCER: [REBALANCER],
    }
    for name in pods:
        assert picked(objects["Deployment", name]["spec"]["selector"]["matchLabels"], pods) == [name]
        assert picked(objects["NetworkPolicy", name]["spec"]["podSelector"]["matchLabels"], pods) == [name]
    ingress = objects["NetworkPolicy", REBALANCER]["spec"]["ingress"]
    assert ingress == [{"ports": [{"port": 8080, "protocol": "TCP"}]}]


def test_long_release_names_give_cron_jobs_whose_names_are_valid_and_differ(helm):
    names = {name for end in "ab" for kind, name in render(helm, {}, "r" * 52 + end) if kind == "CronJob"}

    assert [len(name) for name in names] == [52, 52]


@pytest.mark.parametrize(
    ("rebalancer", "cause"),
    [
        ({"policy": {}}, "rebalancer.policy has no profiles"),
        ({"existingConfigMap": "ours"}, "only one of rebalancer.policy and"),
        ({"tokenSecret": "monitoring/token"}, "only for rebalancer.existingConfigMap"),
        ({"deletionCosts": True}, "needs rebalancer.apply"),
        (with_providers(prometheus(namespace="monitoring")), "needs a namespace and a name"),
        ({"dryRun": True}, "dryRun"),
        ({"interval": "0s"}, "interval"),
    ],
)
def test_a_mistake_in_the_values_is_refused_by_name(helm, rebalancer, cause):
    with pytest.raises(Failed, match=cause):
        render(helm, rebalancer)
