"""Compares the verdict "this pod's claims fit on this node", and counts what the cases covered."""

import json
import re

from extender.model.pod.info import read_pod_info
from extender.model.policy import Policy
from extender.model.workloads.pods import new_pod
from extender.placement import rules
from extender.placement.engine import Engine
from tests.e2e.differential.random_claims import claim_cluster
from tests.e2e.differential.random_devices import NIC
from tests.e2e.differential.tally import Tally
from tests.e2e.differential.upstream import by_name, mirror
from tests.e2e.differential.upstream_claims import play
from tests.harness import dra_builders as dra

FITS, DOES_NOT_FIT, NOT_EVALUATED = "fits", "does not fit", "not evaluated"
MOST_NOT_EVALUATED = 0.02
# By a pattern for the pod with its claims, as JSON.
_OF_POD = {
    **{f"class {name}": f'"deviceClassName": "{name}"' for name in (dra.NVIDIA, dra.MIG, dra.AMD, dra.INTEL)},
    "devices that are not GPUs": f'"deviceClassName": "({dra.CHANNEL}|{NIC})"',
    "selector on a product name": r"\.(productName|model)",
    "selector with a quantity": r"quantity\(",
    "selector with a version": r"semver\(",
    "selector with a regular expression": r"matches\(",
    "selector with cel.bind": r"cel\.bind",
    "selector with has()": r"has\(",
    "selector on an unknown domain": "other.example.com",
    "count above 1": '"count": [2-9]',
    "All": '"All"',
    **{field: f'"{field}"' for field in ("firstAvailable", "matchAttribute", "distinctAttribute")},
    **{field: f'"{field}"' for field in ("adminAccess", "tolerations")},
    "capacity request": '"capacity": ',
    "several requests": '"r1"',
    "several claims": '"claim-1"',
    "template": "resourceClaimTemplateName",
    "named claim": "resourceClaimName",
    "shared, allocated claim": "-held-",
    "extended resource": r'\.com/gpu"',
}
# The same for the node with its slices, and the claims that hold its devices.
_OF_NODE = {
    "devices held by others": '"allocation"',
    "devices watched by an admin": '"adminAccess"',
    "static MIG": '"MIG-',
    "shared counters": "consumesCounters",
    "consumable capacity": "allowMultipleAllocations",
    **{f"policy with {field}": field for field in ("validValues", "validRange")},
    "device taints": '"taints"',
    "outdated slices": '"generation": 0',
}
INCOMPLETE_POOL = "incomplete pool"
FEATURES = (*_OF_POD, *_OF_NODE, INCOMPLETE_POOL)


def compare(plane, clusters):
    """`clusters` holds arguments of `claim_cluster`. Counts are by verdict, and by feature and verdict."""
    tally = Tally()
    for seed, size, gates in clusters:
        generated = claim_cluster(seed, size, gates)
        _count(tally, f"seed {seed}, gates {gates}", generated, play(plane, generated))
    return tally


def _count(tally, label, generated, played):
    engine = Engine(mirror(played.stored), Policy(), offline=True)
    pods = by_name(played.stored["Pod"])
    for case in generated.cases:
        name = case.pod["metadata"]["name"]
        theirs = FITS if played.fits[name] else DOES_NOT_FIT
        # As a manifest, a pod has no claims yet for its templates.
        stored, manifest = (_verdict(engine, pod, case.node.name) for pod in (pods[name], new_pod(case.pod)))
        tally.cases += 1
        if {stored[0], manifest[0]} - {theirs, NOT_EVALUATED}:
            tally.disagreements.append(
                f"{label}: ours {stored}, as a manifest {manifest}, {played.outcomes[name]}"
            )
        elif NOT_EVALUATED in (stored[0], manifest[0]):
            tally.counts[NOT_EVALUATED] += 1
        else:
            tally.counts.update([theirs, *((feature, theirs) for feature in _features(case))])


def _verdict(engine, pod, node):
    """With the reason for it."""
    refusal = engine.refusal_on(read_pod_info(pod, engine.policy), node, rules.STOCK)
    if not refusal:
        return FITS, ""
    return NOT_EVALUATED if refusal.unevaluated else DOES_NOT_FIT, refusal.reason


def _features(case):
    for patterns, objects in ((_OF_POD, [case.pod, case.claims]), (_OF_NODE, case.node.objects)):
        text = json.dumps(objects)
        yield from (feature for feature, pattern in patterns.items() if re.search(pattern, text))
    specs = [each["spec"] for each in case.node.slices]
    if any(s["pool"]["resourceSliceCount"] > sum(o["driver"] == s["driver"] for o in specs) for s in specs):
        yield INCOMPLETE_POOL
