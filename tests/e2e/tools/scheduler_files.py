"""Configurations that are mutated at random, and the real kube-scheduler's verdict on each."""

import base64
import copy
import subprocess

import yaml

from extender.install.scheduler_config import SchedulerConfig
from tests.harness.process import LOOPBACK, clean_environment

POINTS = [
    "multiPoint",
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
]
PLUGINS = [
    "*",
    "PrioritySort",
    "DefaultBinder",
    "DefaultPreemption",
    "SchedulingGates",
    "NodeUnschedulable",
    "NodeName",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
    "DynamicResources",
    "EBSLimits",
    "SelectorSpread",
    "Coscheduling",
]
NUMBERS = [0, 1, -1, 2, 10, 11, 100, 101, 1.5, 3.0, 2**31, 2**63, -(2**31) - 1]
TEXTS = [
    "",
    "x",
    "5",
    "true",
    "1s",
    "-1s",
    "0",
    "1d",
    "1h",
    "a/b",
    "a/b/c",
    "a b",
    "-a",
    "kubernetes.io/x",
    "cpu",
]
TEXTS += [
    "n",
    "1e3",
    "requests.a/b",
    "In",
    "Exists",
    "Gt",
    "List",
    "System",
    "MostAllocated",
    "bind",
    "default-scheduler",
]
ODD = [None, True, False, [], {}, [None], [{}], ["x"], {"x": 1}]


def every_setting(certs, kubeconfig):
    """A file that works, and that uses nearly every key."""
    config = SchedulerConfig(
        url=f"https://{LOOPBACK}:8443", certs=certs / "client", kubeconfig=kubeconfig
    ).document()
    curve = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}
    term = {
        "matchExpressions": [
            {"key": "pool", "operator": "In", "values": ["gpu"]},
            {"key": "size", "operator": "Gt", "values": ["1"]},
        ],
        "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["a"]}],
    }
    arguments = {
        "DefaultPreemption": {"minCandidateNodesPercentage": 0, "minCandidateNodesAbsolute": 10},
        "InterPodAffinity": {"hardPodAffinityWeight": 2, "ignorePreferredTermsOfExistingPods": True},
        "NodeResourcesBalancedAllocation": {"resources": [{"name": "cpu", "weight": 1}]},
        "NodeResourcesFit": {
            "apiVersion": config["apiVersion"],
            "kind": "NodeResourcesFitArgs",
            "ignoredResources": ["example.com/disk"],
            "ignoredResourceGroups": ["example.org"],
            "scoringStrategy": {
                "type": "RequestedToCapacityRatio",
                "resources": [{"name": "cpu", "weight": 3}],
                "requestedToCapacityRatio": curve,
            },
        },
        "PodTopologySpread": {
            "defaultingType": "List",
            "defaultConstraints": [
                {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
            ],
        },
        "NodeAffinity": {
            "addedAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]},
                "preferredDuringSchedulingIgnoredDuringExecution": [
                    {"weight": 1, "preference": copy.deepcopy(term)}
                ],
            }
        },
        "VolumeBinding": {"bindTimeoutSeconds": 60},
        "DynamicResources": {"filterTimeout": "5s"},
    }
    config["profiles"].append(
        {
            "schedulerName": "second",
            "percentageOfNodesToScore": 100,
            "plugins": {
                "score": {"enabled": [{"name": "ImageLocality", "weight": 2}], "disabled": [{"name": "*"}]}
            },
            "pluginConfig": [{"name": name, "args": args} for name, args in arguments.items()],
        }
    )
    files = {"caData": "ca.crt", "certData": "tls.crt", "keyData": "tls.key"}
    inline = {
        key: base64.b64encode((certs / "client" / name).read_bytes()).decode() for key, name in files.items()
    }
    config["extenders"][0]["tlsConfig"]["serverName"] = "kube-extender"
    other = {
        "filterVerb": "filter",
        "managedResources": [{"name": "example.com/disk", "ignoredByScheduler": True}],
    }
    config["extenders"].append({"urlPrefix": f"https://{LOOPBACK}:8444", "tlsConfig": inline} | other)
    config["leaderElection"] |= {
        "leaseDuration": "20s",
        "renewDeadline": "10s",
        "retryPeriod": "2s",
        "resourceLock": "leases",
    }
    config["clientConnection"] |= {
        "contentType": "application/json",
        "acceptContentTypes": "application/json",
    }
    backoff = {"podInitialBackoffSeconds": 2, "podMaxBackoffSeconds": 10}
    return config | backoff | {"parallelism": 8, "enableProfiling": False, "delayCacheUntilActive": True}


def mutated(config, dice):
    config, kubeconfig = copy.deepcopy(config), config["clientConnection"]["kubeconfig"]
    for _ in range(dice.choice((1, 1, 1, 2, 3))):
        places = list(_places(config))
        holder, key = dice.choice(places)
        dice.choice(_MUTATIONS)(holder, key, places, dice)
    # With none, kube-scheduler would look for its pod's account, which a real one has.
    config["clientConnection"] = connection = config.get("clientConnection") or {}
    if isinstance(connection, dict) and not connection.get("kubeconfig"):
        connection["kubeconfig"] = kubeconfig
    return config


def _places(part):
    """Each container with each of its keys or indexes."""
    for key in part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ():
        yield part, key
        yield from _places(part[key])


def _remove(holder, key, places, dice):
    del holder[key]


def _change_value(holder, key, places, dice):
    alike = TEXTS if isinstance(holder[key], str) else NUMBERS if type(holder[key]) is int else ODD
    holder[key] = copy.deepcopy(dice.choice(alike if dice.random() < 0.7 else [*TEXTS, *NUMBERS, *ODD]))


def _repeat_or_misspell(holder, key, places, dice):
    if isinstance(holder, list):
        holder.append(copy.deepcopy(holder[key]))
    else:
        holder[dice.choice((key.lower(), key.title(), f"{key}s"))] = holder.pop(key)


def _borrow(holder, key, places, dice):
    """A value or a whole entry from elsewhere, as a careless paste leaves it."""
    source, name = dice.choice(places)
    into = name if isinstance(holder, dict) and isinstance(name, str) and dice.random() < 0.5 else key
    holder[into] = copy.deepcopy(source[name])


def _switch_a_plugin(holder, key, places, dice):
    profiles = [each for each, name in places if name == "schedulerName"]
    if profiles and isinstance(plugins := dice.choice(profiles).setdefault("plugins", {}), dict):
        sides = dice.sample(("enabled", "disabled"), dice.randint(1, 2))
        plugins[dice.choice(POINTS)] = {
            side: [{"name": name} for name in dice.choices(PLUGINS, k=dice.randint(1, 2))] for side in sides
        }


_MUTATIONS = (_remove, _change_value, _change_value, _repeat_or_misspell, _borrow, _switch_a_plugin)


def refusal_of(tools, path):
    """With --write-config-to, kube-scheduler builds every profile and extender, and then exits."""
    flags = f"--config={path}", "--secure-port=0", f"--write-config-to={path.with_suffix('.completed')}"
    done = subprocess.run(
        [tools.path("kube-scheduler"), *flags],
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=60,
        cwd=path.parent,
    )
    return done.stderr[-600:] if done.returncode else None


def write(path, config):
    path.write_text(yaml.dump(config, Dumper=yaml.CSafeDumper))
    return path
