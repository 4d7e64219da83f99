"""Objects of Dynamic Resource Allocation: claims, their templates, and the pods that use them.

Slices and classes are written in `dra_slices`, and can be imported from here.
"""

import copy

from tests.harness.builders import with_uid
from tests.harness.dra_slices import (  # noqa: F401
    AMD,
    API_VERSION,
    BUS_ID,
    CHANNEL,
    COMPUTE_DOMAIN,
    INTEL,
    MIG,
    NVIDIA,
    PCIE_ROOT,
    amd_slice,
    cel,
    channel_slice,
    device,
    device_class,
    device_classes,
    dynamic_mig_slices,
    intel_slice,
    nvidia_slice,
    resource_slice,
    shareable,
    stable_uuid,
    tainted,
)

ALL = "All"  # a request's `count`
ADMIN_ACCESS = {"resource.kubernetes.io/admin-access": "true"}  # labels of a namespace that allows it


# Parts of a claim.


def request(name="gpu", count=1, *selectors, of=NVIDIA, capacity=None, **fields):
    """So many devices `of` a class that match the CEL selectors. Other fields go by their API names."""
    exactly = {
        "deviceClassName": of,
        **({"allocationMode": ALL} if count == ALL else {"allocationMode": "ExactCount", "count": count}),
        **({"selectors": cel(*selectors)} if selectors else {}),
        **({"capacity": {"requests": {key: str(n) for key, n in capacity.items()}}} if capacity else {}),
        **fields,
    }
    return {"name": name, "exactly": exactly}


def first_available(name, *requests):
    return {"name": name, "firstAvailable": [{"name": each["name"], **each["exactly"]} for each in requests]}


def matching(attribute, *requests):
    return {"matchAttribute": attribute, **({"requests": list(requests)} if requests else {})}


def distinct(attribute, *requests):
    """Needs the gate DRAConsumableCapacity."""
    return {"distinctAttribute": attribute, **({"requests": list(requests)} if requests else {})}


# Whole objects.


def claim(name, *requests, constraints=(), namespace="default"):
    """With no requests, it asks for one NVIDIA GPU."""
    devices = {"requests": list(requests) or [request()]}
    return {
        "apiVersion": API_VERSION,
        "kind": "ResourceClaim",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"devices": devices | ({"constraints": list(constraints)} if constraints else {})},
    }


def claim_template(name, *requests, **options):
    built = claim(name, *requests, **options)
    return built | {"kind": "ResourceClaimTemplate", "spec": {"spec": built["spec"]}}


def made_from(template, pod, entry):
    """The claim that the controller manager makes for this entry of the pod."""
    owner = with_uid(pod)["metadata"]
    metadata = {
        "name": f"{owner['name']}-{entry}",
        "namespace": owner["namespace"],
        "annotations": {"resource.kubernetes.io/pod-claim-name": entry},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": owner["name"], "uid": owner["uid"]}],
    }
    return template | {"kind": "ResourceClaim", "metadata": metadata, "spec": template["spec"]["spec"]}


# Changed copies of an object.


def allocated(raw, node, *devices, reserved_for=(), driver=None, pool=None, consumed=None):
    """The claim as kube-scheduler leaves it once it has these devices of the node.

    The devices go to the requests in order, and to the first entry of a `firstAvailable`. A device is a name,
    or a dict with fields of a result. `consumed` makes each a share: `consumed={"memory": "20Gi"}`.
    With no node, give `pool`. `Api.create` and `Api.create_all` write this status too.
    """
    waiting, results = list(devices), []
    for each in raw["spec"]["devices"]["requests"]:
        asked = each.get("exactly") or each["firstAvailable"][0]
        count = asked.get("count", len(waiting))
        taken, waiting = waiting[:count], waiting[count:]
        for given in taken:
            result = {
                "request": each["name"] if "exactly" in each else f"{each['name']}/{asked['name']}",
                "driver": driver or _driver_of(asked["deviceClassName"]),
                "pool": pool or node,
                **{key: asked[key] for key in ("adminAccess", "tolerations") if key in asked},
            }
            if consumed is not None:
                share_id = stable_uuid(raw["metadata"]["name"], len(results))
                result |= {"shareID": share_id, "consumedCapacity": {k: str(n) for k, n in consumed.items()}}
            results.append(result | (given if isinstance(given, dict) else {"device": given}))
    assert not waiting, f"the claim does not ask for {waiting}"
    allocation = {"devices": {"results": results}}
    if node:
        by_name = {"key": "metadata.name", "operator": "In", "values": [node]}
        allocation["nodeSelector"] = {"nodeSelectorTerms": [{"matchFields": [by_name]}]}
    users = [with_uid(each)["metadata"] for each in reserved_for]
    reserved = [{"resource": "pods", "name": user["name"], "uid": user["uid"]} for user in users]
    return raw | {
        "metadata": raw["metadata"] | {"finalizers": ["resource.kubernetes.io/delete-protection"]},
        "status": {"allocation": allocation, **({"reservedFor": reserved} if reserved else {})},
    }


def claiming(raw, *, template=None, claim=None, entry=None, generated=None):
    """The pod with one more entry in `resourceClaims`, which its first container uses.

    `template` and `claim` are objects or names. `generated` is the claim that the controller manager
    has made of the template, which the pod's status then names.
    """
    assert (template is None) != (claim is None), "give a template or a claim"
    built = copy.deepcopy(raw)
    entries = built["spec"].setdefault("resourceClaims", [])
    entry = entry or f"claim-{len(entries)}"
    field = "resourceClaimName" if claim else "resourceClaimTemplateName"
    entries.append({"name": entry, field: _name_of(claim or template)})
    built["spec"]["containers"][0]["resources"].setdefault("claims", []).append({"name": entry})
    if generated:
        statuses = built.setdefault("status", {}).setdefault("resourceClaimStatuses", [])
        statuses.append({"name": entry, "resourceClaimName": _name_of(generated)})
    return built


def _name_of(obj):
    return obj if isinstance(obj, str) else obj["metadata"]["name"]


def _driver_of(class_name):
    return {MIG: NVIDIA, CHANNEL: COMPUTE_DOMAIN}.get(class_name, class_name)
