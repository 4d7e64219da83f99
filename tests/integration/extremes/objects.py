"""A seeded generator of objects that are as extreme as the API server allows, and still valid.

Each way to be extreme is a function of a size. `SIZES` has the largest at which the object can be stored.
"""

import json
import random

from tests.harness import builders
from tests.harness.builders import GPU, HOSTNAME, ZONE
from tests.harness.share_builders import ALLOCATED, REGISTER, card, share, shared_node

OURS = "kube-extender.io/"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
INT32, INT64 = 2**31 - 1, 2**63 - 1
MAX_TEXT = 250_000  # all of an object's annotations may have 256 KiB
AMOUNTS = ("1", str(2**52), str(INT64), "8Ei", "1e999", "9" * 300)
POD_ANNOTATIONS = (
    *(OURS + name for name in ("gpu-models", "min-gpu-memory", "min-compute-capability", "gpu-policy")),
    *(OURS + name for name in ("spread", "keep-together", "job-size", "misspelt")),
    *(f"nvidia.com/{name}" for name in ("use-gputype", "nouse-gpuuuid", "vgpu-mode", "numa-bind")),
    ALLOCATED,
    "hami.io/vgpu-node",
    "scheduling.x-k8s.io/pod-group",
    "kueue.x-k8s.io/pod-group-total-count",
    "karpenter.sh/do-not-disrupt",
)
NODE_ANNOTATIONS = (
    *(OURS + name for name in ("reservations", "departures", "unhelpful-moves")),
    *(f"hami.io/{name}" for name in ("node-nvidia-score", "device-cordon", "mutex.lock")),
    REGISTER,
)
# Text is one of these over and over. Parsers are slow on what starts well and never ends.
UNITS = (
    *"A9 ,:;[{*-\n\xa0\"'",
    *("A,", "A[", "a,NVIDIA,1,1:", "a,NVIDIA,1,1:;", "a,b,", "1h", "1 ", "a or ", "*a", "- ", "a: ", "&a "),
    *("[1,", '{"id":', '{"id":"a"},', "a,1,1,1,T4,0,true:", "9.", "\U0001f600"),
)


def text(size, dice):
    unit, start, end = dice.choice(UNITS), dice.choice(("", "", "[", "a,")), dice.choice(("", "!", "]"))
    return start + unit * max(size // len(unit.encode()), 1) + end


def _keys(size, stem="k"):
    return [f"{stem}{n}" for n in range(size)]


def _not_in(n):
    """Selects nearly every pod, and has no label by which to find them."""
    return {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [f"none-{n}"]}]}


def _term(n, key=HOSTNAME):
    return {"topologyKey": key, "labelSelector": _not_in(n), "namespaceSelector": {}}


def _ask(pod, amounts):
    for side in pod["spec"]["containers"][0]["resources"].values():
        side.update(amounts)


def _affinity(pod, kind, strength, value):
    pod["spec"].setdefault("affinity", {}).setdefault(kind, {})[strength] = value


def _require(pod, *terms):
    _affinity(pod, "nodeAffinity", REQUIRED, {"nodeSelectorTerms": list(terms)})


def labels(obj, size, dice):
    obj["metadata"].setdefault("labels", {}).update(dict.fromkeys(_keys(size), "v"))


def nested_fields(obj, size, dice):
    """`as_json` writes it out, since Python's encoder cannot."""
    entry = {
        "manager": "deep",
        "operation": "Update",
        "apiVersion": obj["apiVersion"],
        "fieldsType": "FieldsV1",
    }
    obj["metadata"]["managedFields"] = [entry | {"fieldsV1": f"nested {size} deep"}]


def huge_amounts(pod, size, dice):
    amount = dice.choice(AMOUNTS)
    pod["spec"]["containers"] += [
        builders.container(name, cpu=amount, memory=amount) for name in _keys(size, "h")
    ]
    pod["spec"]["terminationGracePeriodSeconds"] = dice.choice((999_999_999_999, INT64))


def resources(pod, size, dice):
    _ask(pod, dict.fromkeys(_keys(size, "example.com/r"), "1"))


def gpu_resources(pod, size, dice):
    _ask(pod, dict.fromkeys(_keys(size, "nvidia.com/mig-"), "1"))
    pod["metadata"]["annotations"][OURS + "min-gpu-memory"] = "1"


def sidecars(pod, size, dice):
    pod["spec"]["initContainers"] = [
        {
            "name": name,
            "image": name,
            "restartPolicy": "Always",
            "resources": {"limits": {f"a.b/{name}": "1"}},
        }
        for name in _keys(size, "s")
    ]


def share_containers(pod, size, dice):
    pod["spec"]["containers"] += [
        share(name, mib=dice.choice((1, 3000, 5000, 9000)), gpus=dice.choice((1, 1, 2)), cpu="1m")
        for name in _keys(size, "g")
    ]


def host_ports(pod, size, dice):
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": n, "hostPort": n} for n in range(1, size + 1)]


def claims(pod, size, dice):
    pod["spec"]["volumes"] = [
        {"name": key, "persistentVolumeClaim": {"claimName": key}} for key in _keys(size)
    ]


def tolerations(pod, size, dice):
    pod["spec"]["tolerations"] = [{"key": key, "operator": "Exists"} for key in _keys(size)]


def node_affinity_keys(pod, size, dice):
    _require(pod, {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in _keys(size)]})


def node_affinity_values(pod, size, dice):
    _require(pod, {"matchExpressions": [{"key": HOSTNAME, "operator": "NotIn", "values": _keys(size)}]})


def node_comparisons(pod, size, dice):
    terms = [[{"key": HOSTNAME, "operator": "Gt", "values": [str(INT64 - n)]}] for n in range(size)]
    _require(pod, *({"matchExpressions": each} for each in terms))


def preferred_nodes(pod, size, dice):
    names = [[{"key": "metadata.name", "operator": "NotIn", "values": [key]}] for key in _keys(size)]
    _affinity(
        pod, "nodeAffinity", PREFERRED, [{"weight": 100, "preference": {"matchFields": n}} for n in names]
    )


def preferred_anti_affinity(pod, size, dice):
    terms = [{"weight": 100, "podAffinityTerm": _term(n)} for n in range(size)]
    _affinity(pod, "podAntiAffinity", PREFERRED, terms)


def required_affinity(pod, size, dice):
    _affinity(pod, "podAffinity", REQUIRED, [_term(n, ZONE) for n in range(size)])


def required_anti_affinity(pod, size, dice):
    _affinity(pod, "podAntiAffinity", REQUIRED, [_term(n, f"k{n}") for n in range(size)])


def spread_constraints(pod, size, dice):
    hard = dice.random() < 0.5
    pod["spec"]["topologySpreadConstraints"] = [
        builders.spread_constraint({}, key=key, max_skew=INT32, hard=hard, labelSelector=_not_in(n))
        for n, key in enumerate((ZONE, HOSTNAME, *_keys(size))[:size])
    ]


def spread_rules(pod, size, dice):
    rules = [_term(n) | {"maxPerDomain": 1000, "maxSkew": 2**31} for n in range(size)]
    pod["metadata"]["annotations"][OURS + "spread"] = json.dumps(rules)


def spread_aliases(pod, size, dice):
    values = f"&v [{','.join(['a'] * size)}]"
    expressions = ",".join(
        f"{{key: k, operator: In, values: {each}}}" for each in (values, *["*v"] * (size // 20))
    )
    pod["metadata"]["annotations"][OURS + "spread"] = (
        f"{{topologyKey: {ZONE}, labelSelector: {{matchExpressions: [{expressions}]}}}}"
    )


def pod_text(pod, size, dice):
    pod["metadata"]["annotations"][dice.choice(POD_ANNOTATIONS)] = text(size, dice)


def node_text(node, size, dice):
    node["metadata"].setdefault("annotations", {})[dice.choice(NODE_ANNOTATIONS)] = text(size, dice)


def node_resources(node, size, dice):
    for side in ("capacity", "allocatable"):
        node["status"][side].update(dict.fromkeys(_keys(size, "example.com/r"), "1"))


def node_amounts(node, size, dice):
    for side in ("capacity", "allocatable"):
        node["status"][side].update(
            cpu=dice.choice(AMOUNTS), memory=dice.choice(AMOUNTS), **{GPU: str(2**52)}
        )
    for key in ("memory", "replicas", "compute.major"):
        node["metadata"]["labels"][f"nvidia.com/gpu.{key}"] = dice.choice(("0", "9" * 18 + "Ti", "9" * 63))


def node_taints(node, size, dice):
    node["spec"]["taints"] = [{"key": key, "effect": "PreferNoSchedule"} for key in _keys(size)]


def node_images(node, size, dice):
    sizes = (INT64, -INT64, 10**9)
    node["status"]["images"] = [
        {"names": [name], "sizeBytes": dice.choice(sizes)} for name in ("pause:latest", *_keys(size))
    ]


def node_cards(node, size, dice):
    cards = [
        card(key, devmem=dice.choice((1, 16384, INT32)), count=INT32, numa=n % 4)
        for n, key in enumerate(_keys(size))
    ]
    scores = [
        {"uuid": key, "score": dict.fromkeys(_keys(min(size, 16)), INT32)} for key in _keys(min(size, 64))
    ]
    annotations = {REGISTER: json.dumps(cards), "hami.io/node-nvidia-score": json.dumps(scores)}
    node["metadata"].setdefault("annotations", {}).update(annotations)


def node_reservations(node, size, dice):
    """All for the one waiting pod that the tests keep."""
    entry = {"uid": "waiting", "priority": INT64, "expires": "9999-12-31T23:59:59Z", "requests": {"cpu": 1}}
    node["metadata"].setdefault("annotations", {})[OURS + "reservations"] = json.dumps([entry] * size)


def budget_requirements(budget, size, dice):
    budget["spec"]["selector"] = {
        "matchExpressions": [{"key": k, "operator": "DoesNotExist"} for k in _keys(size)]
    }


def budget_values(budget, size, dice):
    budget["spec"]["selector"] = {
        "matchExpressions": [{"key": "app", "operator": "In", "values": _keys(size)}]
    }


SIZES = {
    "Pod": {
        labels: 50_000,
        nested_fields: 9000,
        huge_amounts: 2100,
        resources: 10_000,
        gpu_resources: 10_000,
        sidecars: 4000,
        share_containers: 2000,
        host_ports: 20_000,
        claims: 10_000,
        tolerations: 30_000,
        node_affinity_keys: 30_000,
        node_affinity_values: 100_000,
        node_comparisons: 10_000,
        preferred_nodes: 10_000,
        preferred_anti_affinity: 10_000,
        required_affinity: 10_000,
        required_anti_affinity: 10_000,
        spread_constraints: 5000,
        spread_rules: 1000,
        spread_aliases: 4000,
        pod_text: MAX_TEXT,
    },
    "Node": {
        labels: 50_000,
        nested_fields: 9000,
        node_text: MAX_TEXT,
        node_resources: 10_000,
        node_amounts: 1,
        node_taints: 20_000,
        node_images: 30_000,
        node_cards: 1500,
        node_reservations: 2000,
    },
    "PodDisruptionBudget": {nested_fields: 9000, budget_requirements: 30_000, budget_values: 100_000},
}
# The largest of each that we take, where that is less than the API server does.
LIMITS = {
    labels: 999,
    huge_amounts: 999,
    resources: 250,
    gpu_resources: 7,
    sidecars: 250,
    share_containers: 63,
    host_ports: 10_000,
    claims: 256,
    tolerations: 250,
    node_affinity_keys: 1000,
    node_affinity_values: 50_000,
    node_comparisons: 32,
    preferred_nodes: 1000,
    preferred_anti_affinity: 128,
    required_affinity: 128,
    required_anti_affinity: 128,
    spread_constraints: 64,
    spread_rules: 16,
    pod_text: 16_000,
}
# Sizes on both sides of each of our limits, since the largest object that we take in costs the most.
_EDGES = (1, 8, 16, 32, 63, 128, 250, 512, 999, 1001, 5000, 16_000)


def plain(kind, name, **options):
    if kind == "Node":
        return shared_node(name, 2, zone="a", **options)
    if kind == "Pod":
        return builders.pod(name, **{"gpus": 1, "labels": {"app": "odd"}} | options)
    return builders.disruption_budget(name, {"app": "odd"}, **options)


def annotated(kind, key, unit, size=MAX_TEXT):
    obj = plain(kind, "odd")
    obj["metadata"]["annotations"][key] = unit * (size // len(unit.encode()))
    return obj


def grown(kind, grow, size, seed=0, name="odd", **options):
    grow(obj := plain(kind, name, **options), size, random.Random(seed))
    return obj


def extreme(kind, name, dice, **options):
    """Extreme in one way, or a little less so in up to three at once."""
    obj, ways = plain(kind, name, **options), dice.sample(list(SIZES[kind]), dice.choice((1, 1, 2, 3)))
    for grow in ways:
        most = max(SIZES[kind][grow] // len(ways), 1)
        grow(obj, min(dice.choice((*_EDGES, most)), most), dice)
    return obj


def as_json(value):
    """As the API server would send it."""
    text, marker, rest = json.dumps(value).partition('"fieldsV1": "nested ')
    while marker:
        depth, _, rest = rest.partition(' deep"')
        following, marker, rest = rest.partition('"fieldsV1": "nested ')
        text += '"fieldsV1": ' + '{"f:a":' * int(depth) + "{}" + "}" * int(depth) + following
    return text.encode()
