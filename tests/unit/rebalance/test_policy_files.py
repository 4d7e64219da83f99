"""Reading a DeschedulerPolicy: where it may be, what its keys default to, and what is refused."""

import base64
import json
import textwrap

import pytest
import yaml

from extender.model.errors import InvalidInput
from extender.rebalance.policy.loading import PLUGINS
from tests.harness.rebalance_policies import load_policy, policy_document, profile
from tests.unit.saving import SAVED, argo_application, flux_release

BARE = """\
# Propriété de l'équipe
apiVersion: "descheduler/v1alpha2"
kind: "DeschedulerPolicy"
maxNoOfPodsToEvictPerNode: 3
profiles:
  - name: tidy
    pluginConfig:
      - name: RemoveDuplicates
      - name: PodLifeTime
        args:
          maxPodLifeTimeSeconds: 600
    plugins:
      balance:
        enabled: [RemoveDuplicates]
      deschedule:
        enabled: [PodLifeTime]
"""
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\ndata:\n  policy.yaml: |\n" + textwrap.indent(BARE, "    ")
LAST_APPLIED = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(yaml.safe_load(CONFIG_MAP))}
FETCHED = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "descheduler", "annotations": LAST_APPLIED},
    "data": {"policy.yaml": BARE},
}
OTHER = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"ca.crt": "a: [", "retries": "3"}}
CHART_POLICY = {key: yaml.safe_load(BARE)[key] for key in ("profiles", "maxNoOfPodsToEvictPerNode")}
LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
BY_QUERY = {
    "thresholds": {"MetricResource": 20},
    "targetThresholds": {"MetricResource": 50},
    "metricsUtilization": {"source": "Prometheus", "prometheus": {"query": "load"}},
}
PROMETHEUS = {"source": "Prometheus", "prometheus": {"url": "http://127.0.0.1:9090"}}
LEAST_ARGS = {
    "HighNodeUtilization": {"thresholds": {"cpu": 20}},
    "LowNodeUtilization": LOW,
    "PodLifeTime": {"maxPodLifeTimeSeconds": 1},
    "RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 1},
    "RemovePodsViolatingNodeAffinity": {
        "nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]
    },
}


def refusal(content):
    with pytest.raises(InvalidInput) as raised:
        load_policy(content)
    return str(raised.value)


def assert_is_the_sample(found):
    assert [each.name for each in found.enabled] == ["PodLifeTime", "RemoveDuplicates"]
    assert found.enabled[0].strategy.max_pod_life_time_seconds == 600
    assert (found.settings.limits, found.warnings) == ((None, 3, None), [])


FORMS = {
    "bare": BARE,
    "bare JSON": json.dumps(yaml.safe_load(BARE)),
    "ConfigMap": CONFIG_MAP,
    "among manifests": f"---\nkind: ServiceAccount\n---\n# nothing\n---\n{CONFIG_MAP}---\nkind: CronJob\n",
    "kubectl -o yaml": yaml.safe_dump(FETCHED),
    "kubectl -o json": json.dumps(FETCHED),
    "every ConfigMap": yaml.safe_dump({"kind": "List", "items": [OTHER, FETCHED, {"kind": "ConfigMap"}]}),
    "beside prose": CONFIG_MAP + "  README: 'Note: this DeschedulerPolicy: is ours'\n",
    "made from a Windows file": FETCHED | {"data": {"p": "\ufeff" + BARE.replace("\n", "\r\n")}},
    "JSON inside": FETCHED | {"data": {"p": json.dumps(yaml.safe_load(BARE))}},
    "Helm values": yaml.safe_dump({"kind": "CronJob", "deschedulerPolicy": CHART_POLICY}),
    "Flux HelmRelease": flux_release({"deschedulerPolicy": CHART_POLICY}),
    "Argo CD values as text": argo_application(values=yaml.safe_dump({"deschedulerPolicy": CHART_POLICY})),
    "Argo CD valuesObject": argo_application(valuesObject={"rebalancer": {"policy": CHART_POLICY}}),
    "a larger chart's values": {"descheduler": {"deschedulerPolicy": CHART_POLICY}},
    "k3s HelmChart": {
        "kind": "HelmChart",
        "spec": {"valuesContent": f"deschedulerPolicy: {json.dumps(CHART_POLICY)}"},
    },
    "Secret": {
        "kind": "Secret",
        "metadata": {},
        "data": {"p": base64.b64encode(BARE.encode()).decode(), "x": "?"},
    },
    "Helm values without a kind": yaml.safe_dump({"deschedulerPolicy": CHART_POLICY}),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_policy_is_found_wherever_people_keep_it(form):
    assert_is_the_sample(load_policy(FORMS[form]))


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved(way):
    assert_is_the_sample(load_policy(SAVED[way](BARE)))
    assert_is_the_sample(load_policy(SAVED[way](CONFIG_MAP)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "found 0"),
        (OTHER, "found 0"),
        (f"{BARE}---\n{CONFIG_MAP}", "found 2"),
        ("profiles: []", "kind: is required"),
        ("just words", "found 0"),
        (
            BARE.replace("v1alpha2", "v1alpha1"),
            "profiles in place of strategies; found 'descheduler/v1alpha1'",
        ),
        ({"deschedulerPolicy": {}, "deschedulerPolicyAPIVersion": "descheduler/v1alpha1"}, "v1alpha1"),
        (CONFIG_MAP.replace("[PodLifeTime]", "[PodLifeTime"), "ConfigMap key 'policy.yaml': not valid"),
        (BARE + "profiles: []\n", "'profiles' appears twice"),
        (BARE + "#" * 2**20, "larger than the limit of 1 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_without_one_readable_policy_is_refused(content, cause):
    assert "policy.yaml: " in (message := refusal(content))
    assert cause in message


def test_unknown_keys_outside_args_are_warnings():
    document = policy_document({"RemoveDuplicates": {}}, strategies=None, MaxNoOfPodsToEvictTotal=1)
    document["profiles"][0]["plugins"]["preEvictionFilter"] = {"enabled": ["DefaultEvictor"]}
    document["profiles"][0]["pluginConfig"][0]["params"] = {}
    found = load_policy(document)
    assert sorted(each.removesuffix(": unknown key, ignored") for each in found.warnings) == [
        "MaxNoOfPodsToEvictTotal",
        "profiles.0.pluginConfig.0.params",
        "profiles.0.plugins.preEvictionFilter",
        "strategies",
    ]
    assert (len(found.enabled), found.settings.limits.total) == (1, None)


@pytest.mark.parametrize("name", PLUGINS)
def test_each_plugin_names_an_unknown_arg(name):
    args = LEAST_ARGS.get(name, {})
    assert load_policy(policy_document({name: args})).warnings == []
    assert f"profiles.0.{name}.args.colour: unknown key" in refusal(
        policy_document({name: args | {"colour": None}})
    )


def test_all_problems_are_reported_together():
    first = profile(
        {"PodLifeTime": {"maxPodLifetimeSeconds": 1, "state": []}, "DefaultEvictor": {"fit": True}}
    )
    first["pluginConfig"].append({"name": "RemoveDuplicate"})
    second = {
        "pluginConfig": [{"name": "RemoveDuplicates"}, {"name": "RemoveFailedPods", "args": {"unused": 1}}],
        "plugins": {
            "deschedule": {"enabled": ["RemoveDuplicates", "PodLifeTime", "Shuffle"]},
            "balance": {"enabled": ["DefaultEvictor"]},
        },
    }
    assert refusal(policy_document(profiles=[first, second])).split("\n  ")[1:] == [
        "profiles.0.PodLifeTime.args.maxPodLifetimeSeconds: unknown key; "
        "profiles.0.PodLifeTime.args.state: unknown key",
        "profiles.0.DefaultEvictor.args.fit: unknown key",
        "profiles.0.pluginConfig.2: unknown plugin 'RemoveDuplicate' (did you mean RemoveDuplicates?)",
        "profiles.1.RemoveFailedPods.args.unused: unknown key",
        "profiles.1.plugins.deschedule: RemoveDuplicates belongs under balance",
        "profiles.1.plugins.deschedule: PodLifeTime has no entry in pluginConfig",
        "profiles.1.plugins.deschedule: unknown plugin 'Shuffle'",
        "profiles.1.plugins.balance: DefaultEvictor belongs under filter",
    ]


def test_a_long_list_of_problems_says_how_many_it_leaves_out():
    entries = [{"name": f"x{number}"} for number in range(25)]
    assert refusal(policy_document(profiles=[{"pluginConfig": entries}])).endswith("'x19'\n  and 5 more")


BOTH = {"include": ["a"], "exclude": ["b"]}


def expression(operator, *values, key="app"):
    return {"labelSelector": {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}}


def protections(**lists):
    return {"podProtections": lists}


BAD_ARGS = {
    "DefaultEvictor": [
        ({"priorityThreshold": {"value": 1, "name": "high"}}, "only one of value and name"),
        ({"priorityThreshold": {"value": 2_000_000_001}}, "2000000000"),
        ({"priorityThreshold": {"value": True}}, "whole number"),
        ({"minPodAge": "5"}, "minPodAge: must be a duration"),
        ({"minReplicas": -1}, "minReplicas"),
        ({"noEvictionPolicy": "Never"}, "'Mandatory'"),
        ({"nodeSelector": "a=b=c"}, "is not a selector"),
        ({"namespaceLabelSelector": {"matchLabels": {"team": "a b"}}}, "'a b' is not a label value"),
        (protections(defaultDisabled=["PodsWithPVC"]), "defaultDisabled.0"),
        (protections(extraEnabled=["DaemonSetPods"]), "extraEnabled.0"),
        (protections(extraEnabled=["PodsWithPVC"] * 2), "twice"),
        (protections(extraEnabled=["PodsWithPVC"]) | {"evictDaemonSetPods": True}, "cannot be combined"),
        (protections(config={"PodsWithPVC": {"protectedStorageClasses": [{"name": ""}]}}), "Classes.0.name"),
    ],
    "RemoveDuplicates": [({"namespaces": BOTH}, "only one of"), ({"labelSelector": {}}, "unknown key")],
    "RemovePodsViolatingNodeAffinity": [({"nodeAffinityType": []}, "nodeAffinityType")],
    "RemovePodsViolatingNodeTaints": [
        ({"includedTaints": ["a"], "excludedTaints": ["b"]}, "only one of"),
        ({"excludedTaints": "a"}, "excludedTaints: must be a list"),
    ],
    "RemovePodsViolatingInterPodAntiAffinity": [
        ({"namespaces": BOTH}, "only one of include and exclude"),
        (expression("Near", "a"), "operator"),
        (expression("In"), "In needs values"),
        (expression("Exists", "a"), "Exists takes no values"),
        (expression("NotIn", "db, cache"), "'db, cache' is not a label value"),
        (expression("DoesNotExist", key="do not move"), "'do not move' is not a label key"),
    ],
    "RemovePodsViolatingTopologySpreadConstraint": [({"constraints": ["Soft"]}, "'ScheduleAnyway'")],
    "PodLifeTime": [
        ({"maxPodLifeTimeSeconds": None}, "needs one of maxPodLifeTimeSeconds"),
        ({"maxPodLifeTimeSeconds": -1}, "maxPodLifeTimeSeconds"),
        ({"states": ["Sleeping"]}, "states.0"),
        ({"conditions": [{}]}, "conditions.0: needs one of"),
        ({"ownerKinds": BOTH}, "ownerKinds: give only one"),
        ({"exitCodes": [True]}, "whole number"),
    ],
    "RemoveFailedPods": [({"minPodLifetimeSeconds": "1h"}, "minPodLifetimeSeconds")],
    "RemovePodsHavingTooManyRestarts": [
        ({"podRestartThreshold": None}, "podRestartThreshold: is required"),
        ({"podRestartThreshold": 0}, "podRestartThreshold"),
        ({"states": ["Pending"]}, "'CrashLoopBackOff'"),
    ],
    "HighNodeUtilization": [
        ({"thresholds": {}}, "thresholds"),
        ({"thresholds": {"cpu": 101}}, "thresholds.cpu"),
        ({"evictableNamespaces": {"include": ["a"]}}, "evictableNamespaces.include"),
        ({"evictionModes": ["All"]}, "'OnlyThresholdingResources'"),
        ({"targetThresholds": {"cpu": 50}}, "unknown key"),
    ],
    "LowNodeUtilization": [
        ({"targetThresholds": {"memory": 50}}, "same resources"),
        ({"targetThresholds": {"cpu": 10}}, "thresholds.cpu is above"),
        ({"metricsUtilization": {}}, "metricsUtilization"),
        ({"metricsUtilization": {"source": "KubernetesMetrics", "metricsServer": True}}, "metricsServer"),
        ({"metricsUtilization": {"source": "Prometheus"}}, "prometheus.query"),
        ({"metricsUtilization": BY_QUERY["metricsUtilization"]}, "MetricResource"),
    ],
}


@pytest.mark.parametrize("name", BAD_ARGS)
def test_bad_args_are_refused_with_their_cause(name):
    for args, cause in BAD_ARGS[name]:
        message = refusal(policy_document({name: LEAST_ARGS.get(name, {}) | args}))
        assert f"{name}.args" in message
        assert cause in message


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"maxNoOfPodsToEvictTotal": -1}, "maxNoOfPodsToEvictTotal"),
        ({"maxNoOfPodsToEvictPerNode": 1.5}, "maxNoOfPodsToEvictPerNode"),
        ({"maxNoOfPodsToEvictPerNamespace": True}, "maxNoOfPodsToEvictPerNamespace: must be a whole number"),
        ({"gracePeriodSeconds": "soon"}, "gracePeriodSeconds"),
        ({"nodeSelector": {"pool": "a"}}, "nodeSelector"),
        ({"nodeSelector": "pool: a"}, "nodeSelector: 'pool: a' is not a selector"),
        ({"profiles": {"name": "a"}}, "profiles: must be a list"),
        ({"metricsProviders": [{"source": "Graphite"}]}, "source"),
        ({"metricsProviders": [{"source": "Prometheus"}]}, "prometheus.url: is required"),
        ({"metricsProviders": [PROMETHEUS, PROMETHEUS]}, "twice"),
        (
            {"metricsProviders": [{"source": "KubernetesMetrics"}], "metricsCollector": {"enabled": True}},
            "twice",
        ),
        ({"profiles": [profile({"LowNodeUtilization": BY_QUERY})]}, "no source Prometheus"),
    ],
)
def test_bad_top_level_keys_are_refused(keys, cause):
    assert cause in refusal(policy_document(**keys))


def test_metrics_sources():
    def with_token(**reference):
        prometheus = PROMETHEUS["prometheus"] | {"authToken": {"secretReference": reference}}
        return policy_document(
            {"LowNodeUtilization": BY_QUERY}, metricsProviders=[PROMETHEUS | {"prometheus": prometheus}]
        )

    found = load_policy(with_token(namespace="watch", name="token"))
    assert (found.usage_queries, found.settings.prometheus.secret) == ({"load"}, ("watch", "token"))
    assert "secretReference.namespace: is required" in refusal(with_token(name="token"))
    old_way = {"LowNodeUtilization": LOW | {"metricsUtilization": {"metricsServer": True}}}
    assert load_policy(policy_document(old_way, metricsCollector={"enabled": True})).usage_queries == {""}
    assert "no source KubernetesMetrics" in refusal(policy_document(old_way))


@pytest.mark.parametrize(
    ("name", "args", "warning"),
    [
        (
            "RemovePodsViolatingNodeAffinity",
            {"nodeAffinityType": ["required"]},
            "nodeAffinityType: 'required'",
        ),
        ("RemoveFailedPods", {"namespaces": {"exclude": ["ok", "kube-*"]}}, "namespaces.exclude: 'kube-*'"),
        ("LowNodeUtilization", LOW | {"evictableNamespaces": {"exclude": ["a,b"]}}, "exclude: 'a,b'"),
        (
            "DefaultEvictor",
            {"evictSystemCriticalPods": True, "priorityThreshold": {"value": 5}},
            "priorityThreshold: has no effect",
        ),
        (
            "DefaultEvictor",
            protections(config={"PodsWithPVC": {"protectedStorageClasses": [{"name": "fast"}]}}),
            "config: has no effect",
        ),
    ],
)
def test_args_that_do_nothing_are_warnings(name, args, warning):
    (found,) = load_policy(policy_document({name: args})).warnings
    assert found.startswith(f"profiles.0.{name}.args.")
    assert warning in found


def test_deschedule_plugins_of_all_profiles_run_before_balance_plugins():
    first = profile({"RemoveDuplicates": None, "RemoveFailedPods": None, "DefaultEvictor": {"nodeFit": True}})
    second = profile({"LowNodeUtilization": LOW, "RemovePodsViolatingNodeTaints": None})
    enabled = load_policy(policy_document(profiles=[first, second])).enabled
    assert [(each.name, each.evictor.node_fit) for each in enabled] == [
        ("RemoveFailedPods", True),
        ("RemovePodsViolatingNodeTaints", False),
        ("RemoveDuplicates", True),
        ("LowNodeUtilization", False),
    ]


def test_what_the_descheduler_lets_pass():
    entry = profile({"RemoveFailedPods": {"kind": "RemoveFailedPodsArgs", "minPodLifetimeSeconds": 5}})
    entry["pluginConfig"] += [
        {"name": "RemoveFailedPods", "args": {"minPodLifetimeSeconds": 9}},
        {"name": "RemoveDuplicates"},
        {
            "name": "DefaultEvictor",
            "args": protections(extraEnabled=["PodsWithPVC"]) | {"ignorePvcPods": False},
        },
    ]
    entry["plugins"]["deschedule"]["disabled"] = ["RemoveFailedPods", "*"]
    entry["plugins"] |= {
        "filter": {"enabled": ["DefaultEvictor"]},
        "balance": None,
        "sort": {"enabled": None},
    }
    found = load_policy(
        policy_document(profiles=[entry], gracePeriodSeconds=0, evictionFailureEventNotification=True)
    )
    assert [each.strategy.min_pod_lifetime_seconds for each in found.enabled] == [5]
    assert (found.settings.grace_period_seconds, found.warnings) == (0, [])


def test_unquoted_yaml_values_keep_their_spelling():
    args = "namespaces: {include: [007, no]}\n          labelSelector: {matchLabels: {v: 1.10, on: True}}\n"
    strategy = load_policy(BARE.replace("maxPodLife", f"{args}          maxPodLife")).enabled[0].strategy
    assert strategy.namespaces.include == {"007", "no"}
    assert strategy.label_selector.match_labels == {"v": "1.10", "on": "True"}
