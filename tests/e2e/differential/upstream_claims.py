"""Plays random claims before the real kube-scheduler."""

from typing import NamedTuple

from tests.e2e.differential.recorder import Recorder
from tests.e2e.differential.upstream import outcomes_in, settled, try_once
from tests.harness.builders import with_metadata
from tests.harness.control_plane import DRA_GATES
from tests.harness.dra_builders import ADMIN_ACCESS, claim

_TEMPLATE = "ResourceClaimTemplate"
_KINDS = ("Node", "Pod", "DeviceClass", "ResourceSlice", "ResourceClaim", _TEMPLATE)


class Played(NamedTuple):
    stored: dict  # what the scheduler saw, by kind
    fits: dict  # by pod name
    outcomes: dict  # the line of the log, by pod name


def play(plane, generated):
    """Needs a control plane of its own, with DRA_GATES. It allows admin access in the default namespace."""
    api = plane.api
    plane.reset()
    api.patch("Namespace", "default", {"metadata": {"labels": ADMIN_ACCESS}})
    created = api.create_all([*generated.objects, *(case.pod for case in generated.cases)])
    _make_claims_of_templates(api, created)
    stored = {kind: settled(api, kind) for kind in _KINDS}
    flags = [f"--feature-gates={gate}=false" for gate in DRA_GATES if gate not in generated.gates]
    with Recorder(admits=False) as recorder:
        outcomes = outcomes_in(
            try_once(plane, len(generated.cases), recorder, {"default-scheduler": None}, flags)
        )
    # Only a pod that has passed every filter reaches the recorder.
    return Played(stored, {name: "recorded" in line for name, line in outcomes.items()}, outcomes)


def _make_claims_of_templates(api, objects):
    """In place of the claim controller, which now and then leaves a pod's status incomplete in a burst."""
    specs = {obj["metadata"]["name"]: obj["spec"]["spec"] for obj in objects if obj["kind"] == _TEMPLATE}
    claims = []
    for pod in (obj for obj in objects if obj["kind"] == "Pod"):
        name, statuses = pod["metadata"]["name"], []
        owner = {
            "apiVersion": "v1",
            "kind": "Pod",
            "name": name,
            "uid": pod["metadata"]["uid"],
            "controller": True,
        }
        for entry in pod["spec"].get("resourceClaims", ()):
            if template := entry.get("resourceClaimTemplateName"):
                made = f"{name}-{entry['name']}"
                claims.append(with_metadata(claim(made), ownerReferences=[owner]) | {"spec": specs[template]})
                statuses.append({"name": entry["name"], "resourceClaimName": made})
        if statuses:
            api.patch("Pod", name, {"status": {"resourceClaimStatuses": statuses}}, subresource="status")
    api.create_all(claims)
